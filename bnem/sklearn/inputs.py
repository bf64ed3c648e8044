"""X as the estimators take it."""

from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from bnem.data.sources.arguments import readable


def input_frame(estimator: BaseEstimator, X: Any, reset: bool) -> pd.DataFrame:
    """X with the names of the fit's columns, and no index. With `reset`, this is the fit."""
    X = readable(X) if hasattr(X, "__arrow_c_stream__") else X
    if not isinstance(X, pd.DataFrame):
        X = check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=estimator)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    names = getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(estimator.n_features_in_)])
    return pd.DataFrame(X).set_axis(names, axis=1).reset_index(drop=True)
