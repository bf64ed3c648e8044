"""`learn --target`, or `fit` of a given model, as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from bnem.api.calls import ModelLike, open_model, warn
from bnem.api.fit import fit
from bnem.api.impute import impute
from bnem.api.init import init
from bnem.api.learn import learn
from bnem.arrays import Floats
from bnem.data.sources.frames import texts_of
from bnem.errors import BnemError, listing, quoted
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.sklearn.inputs import input_frame
from bnem.text import Matcher, folded
from bnem.variable import Variable


class Classifier(ClassifierMixin, BaseEstimator):
    """A Bayesian network that predicts y from X. Blanks and columns of text are taken as they are.

    A value that the fit has not seen counts as a blank.

    Parameters
    ----------
    model : a model, a path or a dict, optional
        The network to fit, whose variables are the columns of X and the target. An array's columns are x0, x1 and
        so on. By default the network is that of `bnem.learn(target=...)`.
    target : str, optional
        The name of y in the network. By default it is the model's variable that X lacks, or else y's own name.
    alpha : float or "auto", optional
        With `model`, what is added to each count. By default it is 1, unless the model records a prior.
    allow : list of str
        Codes of doubts to accept, or of warnings to silence.
    seed : int
        Seed for random numbers.

    Attributes
    ----------
    model_ : the fitted network, for `bnem.query`, `bnem.save` and the rest
    target_ : the name of y in it
    classes_ : the labels, in the order of the columns of `predict_proba`
    """

    def __init__(
        self,
        model: ModelLike | None = None,
        *,
        target: str | None = None,
        alpha: float | str | None = None,
        allow: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        self.model = model
        self.target = target
        self.alpha = alpha
        self.allow = allow
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the network from a DataFrame or an array, and the labels."""
        frame = input_frame(self, X, reset=True)
        labels = check_array(column_or_1d(y, warn=True), dtype=None, ensure_2d=False, input_name="y")
        check_consistent_length(frame, labels)
        check_classification_targets(labels)
        self.classes_, which = np.unique(labels, return_inverse=True)
        texts = texts_of(pd.Index(self.classes_))

        if self.model is None:
            if self.alpha is not None:
                raise BnemError("`alpha` smooths the tables of `model`. Pass both, or neither.")
            self.target_ = self.target or _unused_name(str(getattr(y, "name", None) or "y"), frame)
            model = BayesianNetwork(
                variables={self.target_: Variable(self.target_, tuple(texts)), **self._columns(frame)}
            )
        else:
            model, notices = open_model(self.model)
            warn(notice for notice in notices if notice.code not in self.allow)
            self.target_ = self.target or _absent_variable(model, frame)
        data = _with_target(frame, model.variable(self.target_, "`target`"), np.array(texts, object)[which])

        if self.model is None:
            self.model_ = learn(data, model, target=self.target_, allow=self.allow, seed=self.seed)
        else:
            self.model_ = fit(model, data, alpha=self._alpha(model), allow=self.allow, seed=self.seed)
        self._states = [_state_of(self.model_.variables[self.target_], text) for text in texts]
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, as [row, class]."""
        check_is_fitted(self)
        data = _with_target(input_frame(self, X, reset=False), self.model_.variables[self.target_], None)
        rows = impute(self.model_, data, target=self.target_, probabilities=True, unknown="missing", allow=self.allow)
        chances = rows[[f"P({self.target_}={state})" for state in self._states]].to_numpy(float)
        if undecided := np.flatnonzero(np.isnan(chances[:, 0])).tolist():
            raise BnemError(f"No data decides the class of row {undecided[0]:,} of X. Simplify `model`, or add rows.")
        return chances / chances.sum(axis=1, keepdims=True)  # the model may have states that y lacks

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _columns(self, frame: pd.DataFrame) -> Mapping[str, Variable]:
        """The variables that `learn` would take. With no names to go by, an array of numbers is just that."""
        if hasattr(self, "feature_names_in_") or not all(map(pd.api.types.is_any_real_numeric_dtype, frame.dtypes)):
            return init(frame, allow=self.allow).variables
        return {name: Variable(name, continuous=True) for name in frame.columns}

    def _alpha(self, model: Model) -> float | str | None:
        """Tables with no smoothing would rule out rows that the fit has not seen."""
        if self.alpha is not None or not isinstance(model, BayesianNetwork):
            return self.alpha
        recorded = (model.fit or {}).get("options", {})
        has_tables = any(model.family(name).takes_pseudo_counts for name in model.lowered)
        return 1 if has_tables and not any(map(recorded.get, ("alpha", "ess", "target"))) else None


def _unused_name(name: str, frame: pd.DataFrame) -> str:
    while folded(name) in map(folded, frame.columns):
        name += "_"
    return name


def _absent_variable(model: Model, frame: pd.DataFrame) -> str:
    """The one variable of the model that is neither latent nor a column."""
    columns = set(map(folded, frame.columns))
    absent = [own.name for own in model.declared if not own.latent and folded(own.header) not in columns]
    if len(absent) != 1:
        lacking = f"X lacks {listing(absent, 5)}" if absent else "X has a column for each"
        raise BnemError(f"y must be one of the model's variables, and {lacking}. Name it in `target`.")
    return absent[0]


def _with_target(frame: pd.DataFrame, target: Variable, cells: Any) -> pd.DataFrame:
    if target.continuous or target.bins:
        raise BnemError(f"A classifier predicts states, and {target.name} is read from numbers. Give it `states`.")
    if folded(target.header) in map(folded, frame.columns):
        raise BnemError(f"X has the column {quoted(target.header)}, which is the target. Drop it from X.")
    return frame.join(pd.Series(cells, frame.index, object, target.header))


def _state_of(target: Variable, label: str) -> str:
    spellings = [(text, state) for state in target.states for text in (state, *target.values.get(state, ()))]
    states = Matcher(spellings, numeric=True).find(label)
    if len(states) != 1:
        raise BnemError(f"The label {quoted(label)} is no state of {target.name}. List it under `states` in the model.")
    return next(iter(states))
