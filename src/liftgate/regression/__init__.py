"""Base models that fit a target to features."""
