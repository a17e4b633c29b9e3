"""The experiment's table: its roles, its units, its clock and its design."""
