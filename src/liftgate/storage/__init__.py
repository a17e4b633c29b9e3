"""Fitted things on disk, and the names that stored files give to each field."""

from liftgate.storage.fitted import ARRAYS, ESTIMATORS, STRUCTURE, load, reading, save, write

__all__ = ["ARRAYS", "ESTIMATORS", "STRUCTURE", "load", "reading", "save", "write"]
