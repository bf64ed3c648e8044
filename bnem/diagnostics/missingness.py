# TEMP: call blanks.missingness(model, cases)
from typing import Any

from bnem.diagnostics.blanks import Missingness
from bnem.diagnostics.blanks import missingness as blanks_of


def missingness(loaded: Any) -> Missingness:
    return blanks_of(loaded.model, loaded.data.local)
