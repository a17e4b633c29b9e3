"""Before a campaign: how large it must be, and who gets which arm."""
