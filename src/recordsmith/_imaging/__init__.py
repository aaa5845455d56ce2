"""The one judge of pictures: what is stored as it is, what is converted, and what is bad."""

from recordsmith._imaging.content import PICTURE_SUFFIXES, describe

__all__ = ["PICTURE_SUFFIXES", "describe"]
