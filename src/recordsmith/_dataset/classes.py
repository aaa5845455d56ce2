"""Comparing stored class numbers, for the engine, which knows nothing else of a catalog."""

from recordsmith._catalog.classes import conflicts, differences

__all__ = ["conflicts", "differences"]
