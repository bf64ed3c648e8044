"""Learn the tables of a Bayesian network from data with blank cells."""

from typing import TYPE_CHECKING, Any

from bnem.errors import BnemError
from bnem.version import __version__ as __version__

if TYPE_CHECKING:
    from bnem.api import fit, from_pgmpy, impute, load, query, sample, save, score

__all__ = ["BnemError", "fit", "from_pgmpy", "impute", "load", "query", "sample", "save", "score"]


def __getattr__(name: str) -> Any:
    """The functions are imported on first use, so that `bnem --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'bnem' has no attribute {name!r}")
    from bnem import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
