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
from bnem.options import Policy
from bnem.sklearn.inputs import input_frame
from bnem.text import Matcher, folded, unused_name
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
    only, exclude : list of str
        Without `model`, the columns to take, identifiers and dates too, or to leave out.
    missing : list of str
        More values that mean a blank, such as "-999".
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
        only: Sequence[str] = (),
        exclude: Sequence[str] = (),
        missing: Sequence[str] = (),
        allow: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        self.model = model
        self.target = target
        self.alpha = alpha
        self.only = only
        self.exclude = exclude
        self.missing = missing
        self.allow = allow
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the network from a DataFrame or an array, and the labels.

        Weights that are whole numbers count cases, as `weight` does. Others are relative, as `survey_weight` is.
        """
        frame = input_frame(self, X, reset=True)
        labels = check_array(column_or_1d(y, warn=True), dtype=None, ensure_2d=False, input_name="y")
        check_consistent_length(frame, labels)
        check_classification_targets(labels)
        self.classes_, which = np.unique(labels, return_inverse=True)
        texts = texts_of(pd.Index(self.classes_))

        model, target = self._draft(frame, y, texts) if self.model is None else self._given(self.model, frame)
        data = _with_target(frame, target, np.array(texts, object)[which])
        options: dict[str, Any] = {"missing": self.missing, "allow": self.allow, "seed": self.seed}
        if sample_weight is not None:
            weights = _checked_weights(sample_weight, len(frame))
            column = unused_name("sample_weight", [*data.columns, *model.variables])
            data[column] = weights
            options["survey_weight" if (weights % 1).any() else "weight"] = column

        self.target_ = target.name
        if self.model is None:
            self.model_ = learn(data, model, target=self.target_, **options)
        else:
            self.model_ = fit(model, data, alpha=self._alpha(model), **options)
        self._states = [_state_of(self.model_.variables[self.target_], text) for text in texts]
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, as [row, class]."""
        check_is_fitted(self)
        data = _with_target(input_frame(self, X, reset=False), self.model_.variables[self.target_], None)
        options = {"unknown": "missing", "missing": self.missing, "allow": self.allow}
        rows = impute(self.model_, data, target=self.target_, probabilities=True, **options)
        chances = rows[[f"P({self.target_}={state})" for state in self._states]].to_numpy(float)
        if undecided := np.flatnonzero(np.isnan(chances[:, 0])).tolist():
            raise BnemError(f"No data decides the class of row {undecided[0]:,} of X. Simplify `model`, or add rows.")
        return chances / chances.sum(axis=1, keepdims=True)  # the model may have states that y lacks

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _draft(self, frame: pd.DataFrame, y: Any, labels: Sequence[str]) -> tuple[Model, Variable]:
        """The variables to learn a network of, and the target among them."""
        if self.alpha is not None:
            raise BnemError("`alpha` smooths the tables of `model`. Pass both, or neither.")
        name = self.target or unused_name(str(getattr(y, "name", None) or "y"), frame.columns)
        target = Variable(name, tuple(labels))
        # With no names to go by, an array of numbers holds neither identifiers nor states.
        is_plain = not (hasattr(self, "feature_names_in_") or self.only or self.exclude)
        if is_plain and all(map(pd.api.types.is_any_real_numeric_dtype, frame.dtypes)):
            columns: Mapping[str, Variable] = {name: Variable(name, continuous=True) for name in frame.columns}
        else:
            allow = [*Policy.of({"allow": self.allow}).allow, "count-column"]  # counts of cases come in `sample_weight`
            columns = init(frame, only=self.only, exclude=self.exclude, missing=self.missing, allow=allow).variables
        return BayesianNetwork(variables={name: target, **columns}), target

    def _given(self, given: ModelLike, frame: pd.DataFrame) -> tuple[Model, Variable]:
        """The model to fit, and the target in it."""
        if self.only or self.exclude:
            raise BnemError("`only` and `exclude` choose the columns, and `model` names its own. Pass one.")
        model, notices = open_model(given)
        warn(Policy.of({"allow": self.allow}).judge(notices))
        return model, model.variable(self.target or _absent_variable(model, frame), "`target`")

    def _alpha(self, model: Model) -> float | str | None:
        """Tables with no smoothing would rule out rows that the fit has not seen."""
        if self.alpha is not None or not isinstance(model, BayesianNetwork):
            return self.alpha
        recorded = (model.fit or {}).get("options", {})
        has_tables = any(model.family(name).takes_pseudo_counts for name in model.lowered)
        return 1 if has_tables and not any(map(recorded.get, ("alpha", "ess", "target"))) else None


def _checked_weights(sample_weight: Any, rows: int) -> Floats:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}. It needs one number for each of {rows:,} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and at least one above zero.")
    return weights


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
