"""Which columns are features, and of what type."""

from collections.abc import Iterable

import pandas as pd

from liftgate.params.data import Feature


def infer_features(frame: pd.DataFrame, names: Iterable[str]) -> tuple[list[Feature], dict[str, str]]:
    """The usable features among `names`, and why each other one was left out."""
    features, left_out = [], {}
    for name in names:
        column = frame[name]
        if column.nunique(dropna=False) < 2:
            left_out[name] = "it is constant"
        elif pd.api.types.is_numeric_dtype(column):
            features.append(Feature(name=name, type="number"))
        elif pd.api.types.is_datetime64_any_dtype(column):
            features.append(Feature(name=name, type="date"))
        else:
            features.append(Feature(name=name, type="category"))
    return features, left_out
