"""From estimates to decisions: money, limits, ranks, segments and exploration."""
