"""A simulated hospital that writes raw MIMIC-III tables, and whose true policy values are known."""
