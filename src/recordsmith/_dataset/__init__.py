"""A data set as stored: its manifest and its files, and reading their payloads."""
