# TEMP
# ruff: noqa: F401, I001
from bnem.learning.parameters import NetworkParameters as NetworkParameters
from bnem.learning.parameters import Share as Share
from bnem.learning.parameters import cell_counts as cell_counts
