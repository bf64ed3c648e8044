# TEMP
# ruff: noqa: F401, I001
from bnem.learning.em import Limits as Limits
