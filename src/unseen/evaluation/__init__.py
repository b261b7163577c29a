"""Policy evaluation with hidden actions and latent types. Takes and returns values; touches no files."""
