"""The Persuasion for Good study: types of persuadee, what they relate to, and a policy for each."""
