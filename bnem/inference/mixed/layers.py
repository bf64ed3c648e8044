# TEMP bnem.inference.mixed.groups
from bnem.inference.mixed.groups import Stratum, Unknowns  # noqa: F401

Layer = Stratum  # TEMP
