"""The checks behind a verdict. They are ours, and no part of the LURE paper."""
