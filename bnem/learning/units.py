# TEMP
# ruff: noqa: F401, I001
from bnem.learning.parameters import standard_units as standard_units
