"""The Persuasion for Good corpus (Wang et al., ACL 2019): its two files, and BERT vectors of its turns."""
