"""Reading and writing tables: sources, formats and the schema of their columns."""
