"""Checks of the data, and of the assumptions behind a causal reading of it."""
