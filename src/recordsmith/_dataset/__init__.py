"""A data set as stored: its manifest, its schema, and reading it."""
