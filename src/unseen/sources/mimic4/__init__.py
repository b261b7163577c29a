"""MIMIC-IV: what it adds to MIMIC-III's item lists and scans, eMAR above all."""
