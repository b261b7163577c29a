"""The `unseen` command."""
