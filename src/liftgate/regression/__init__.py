"""Regression of one target on features, cross-fitted.

- `regressor` and `sample`: the interface that every family meets, its inputs, and the loss.
- `families`: the fitting. Only these modules import SciPy, XGBoost or scikit-learn as they load.
- `predictor`, `terms` and `forest`: fitted models, which score with NumPy alone.
- `basis`, `blending`, `sizes` and `arrays`: what the families share.

A constant whose comment names no source or formula is a judgement, and the comment says what it trades off.
"""
