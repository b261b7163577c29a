"""Readers that turn a source of data into the table of transitions."""
