"""TEMP: bnem.families.family_named."""

from types import SimpleNamespace
from typing import Any

from bnem.families import FAMILY_NAMES, family_named  # noqa: F401  # TEMP


def family_file(key: str) -> Any:  # TEMP
    return SimpleNamespace(
        keys=lambda key: family_named(key).file_keys,
        declare=lambda key, given, path: family_named(key).declared(given, path),
        read=lambda network, name, given: network.family(name).read(given),
        write=lambda network, name: network.family(name).written(),
    )
