"""The sepsis study, written once over the tables in `common.py`: scan, then extract, then surrogate."""
