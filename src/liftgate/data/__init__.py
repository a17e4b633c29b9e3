"""The experiment's table: reading it, naming its columns, splitting and simulating it."""
