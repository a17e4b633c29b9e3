"""Whom to treat with what: money, limits, exploring and the table of scores."""
