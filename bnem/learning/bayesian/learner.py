# TEMP
# ruff: noqa: F401, I001
from bnem.learning.network import NetworkLearner as NetworkLearner
from bnem.learning.network import require_counts as require_counts
