"""MNIST and data sets like it: small grey pictures with one label each, held in memory."""

from recordsmith._sources.digits.locate import open_digits
from recordsmith._sources.digits.source import Digits, DigitSource

__all__ = ["DigitSource", "Digits", "open_digits"]
