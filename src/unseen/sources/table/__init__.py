"""A user's own table of visits, read as people really save it."""
