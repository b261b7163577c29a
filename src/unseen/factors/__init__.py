"""Latent types: a quantised trajectory encoder, refined on its decoder's likelihood."""
