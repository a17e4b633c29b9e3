"""Every choice that changes a result, as frozen types."""
