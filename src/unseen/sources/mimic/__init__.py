"""The sepsis study on MIMIC-III tables: scan, then extract, then surrogate."""
