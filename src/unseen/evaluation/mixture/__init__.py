"""The mixture over hidden actions and latent types, and its EM."""
