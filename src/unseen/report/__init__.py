"""The study report: one self-contained HTML page of aggregates, with its figures and tables as files."""
