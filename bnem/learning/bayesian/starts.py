# TEMP
# ruff: noqa: F401, I001
from bnem.learning.starts import network_starts as network_starts
