# TEMP
# ruff: noqa: F401, I001
from bnem.learning.selection import best_count as best_count
