"""Scoring a file: reading it in batches, ranking once, and writing the scores with a manifest."""
