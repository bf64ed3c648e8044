"""`impute` with no model, as a scikit-learn transformer."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bnem.api.calls import frame_of, warn
from bnem.api.impute import learn_table, table_filler
from bnem.options import ImputeJob
from bnem.sklearn.inputs import input_frame


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills blanks as `bnem.impute(frame)` does, from what it learned in `fit`. Columns of text are taken as they are.

    A DataFrame comes back with its index and types. A value that the fit has not seen stays, and tells nothing about
    the other cells of its row.

    Parameters
    ----------
    only, exclude : list of str
        The columns to take, or to leave as they are. An array's columns are x0, x1 and so on.
    allow : list of str
        Codes of doubts to accept, or of warnings to silence. With "not-applicable", such cells are filled too.
    seed : int
        Seed for random numbers.

    Attributes
    ----------
    errors_ : DataFrame
        For each column that is filled, the `error` on cells that were held out, and that of its mean or mode,
        `of_guess`. They are root mean squares or, where `is_share`, the shares of cells that were wrong.
    """

    def __init__(
        self, *, only: Sequence[str] = (), exclude: Sequence[str] = (), allow: Sequence[str] = (), seed: int = 0
    ) -> None:
        self.only = only
        self.exclude = exclude
        self.allow = allow
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to fill rows like those of a DataFrame or an array. y is not used."""
        frame, options = input_frame(self, X, reset=True), self.get_params()
        if not (self.only or hasattr(self, "feature_names_in_")) and frame.dtypes.map(is_numeric_dtype).all():
            options["only"] = list(frame.columns)  # numbers with no names are all features, however they look
        job = ImputeJob.of(options)
        table = learn_table([frame], job)
        warn(job.policy.judge(table.notices))
        self._table = table._replace(notices=[])
        errors = table.filling.held_out()
        self.errors_ = pd.DataFrame(errors.values(), index=list(errors))
        return self

    def transform(self, X: Any) -> Any:
        """X with its blanks filled in."""
        check_is_fitted(self)
        frame = input_frame(self, X, reset=False)
        job = ImputeJob.of(self.get_params() | {"unknown": "missing"})
        with ExitStack() as stack:
            filler = table_filler(self._table, [frame], job, stack)
            filled = frame_of(filler.rows(), frame)
        warn(job.policy.judge(notice for notice in filler.notices if notice.code != "unknown-value"))
        for name in filler.reader.tally.unknown_examples:
            is_blank = frame[name].isna() | frame[name].isin(["", *job.reading.tokens])
            filled[name] = filled[name].where(is_blank, frame[name])
        if isinstance(X, pd.DataFrame):
            return filled.set_axis(X.index).set_axis(X.columns, axis=1)
        return filled if hasattr(X, "__arrow_c_stream__") else filled.to_numpy()
