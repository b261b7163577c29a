"""The checks behind a verdict. They are ours, and never change a number. `diagnose.py` gathers them."""
