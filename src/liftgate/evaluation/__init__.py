"""What an experiment says about its arms, and about the models that rank its units."""
