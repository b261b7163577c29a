"""MIMIC-III: its item lists, and the scans that fill the sepsis study's common tables."""
