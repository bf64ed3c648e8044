"""Learn the tables of a Bayesian network from data with blank cells."""

import importlib
from typing import TYPE_CHECKING

from bnem.errors import BnemError
from bnem.version import __version__ as __version__

if TYPE_CHECKING:
    from bnem.api.check import check
    from bnem.api.convert import convert, from_pgmpy, load, save
    from bnem.api.diagnose import diagnose
    from bnem.api.diff import diff
    from bnem.api.fit import fit
    from bnem.api.impute import impute
    from bnem.api.init import init
    from bnem.api.learn import learn
    from bnem.api.pool import pool
    from bnem.api.query import query
    from bnem.api.report import report
    from bnem.api.sample import sample
    from bnem.api.score import score
    from bnem.api.sensitivity import sensitivity
    from bnem.api.show import show

__all__ = [
    "BnemError",
    "check",
    "convert",
    "diagnose",
    "diff",
    "fit",
    "from_pgmpy",
    "impute",
    "init",
    "learn",
    "load",
    "pool",
    "query",
    "report",
    "sample",
    "save",
    "score",
    "sensitivity",
    "show",
]

# Every other function is in the file of bnem/api that has its name.
_FILE_OF = {"from_pgmpy": "convert", "load": "convert", "save": "convert"}


def __getattr__(name: str) -> object:
    """A public function, imported on first use so that `bnem --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module 'bnem' has no attribute {name!r}")
    function = globals()[name] = vars(importlib.import_module(f"bnem.api.{_FILE_OF.get(name, name)}"))[name]
    return function


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
