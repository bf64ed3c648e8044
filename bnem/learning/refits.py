# TEMP
# ruff: noqa: F401, I001
from bnem.learning.fitting import fresh_replicates as refits
