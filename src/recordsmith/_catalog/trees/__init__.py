"""Listing a source's folder or archive, choosing among its files, and finding one by name."""
