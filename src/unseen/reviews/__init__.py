"""A study's chart reviews, in `reviews/STUDY`. They name subjects, and no run can make them again."""
