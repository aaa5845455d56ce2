"""Layouts: one file for each convention, each of which gives a `Catalog`."""
