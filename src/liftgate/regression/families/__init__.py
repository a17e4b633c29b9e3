"""The families of regressions. `auto.regressor_for` gives the one that a `Base` names."""
