"""The catalog of a source's pictures, and the steps that settle its splits, groups and classes."""
