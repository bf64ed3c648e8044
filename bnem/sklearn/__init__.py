"""Estimators for scikit-learn, which nothing else in the package needs."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "bnem.sklearn needs scikit-learn. Install it with `pip install scikit-learn`.", name="sklearn"
    )

from bnem.sklearn.classifier import Classifier
from bnem.sklearn.imputer import Imputer

__all__ = ["Classifier", "Imputer"]
