# TEMP
# ruff: noqa: F401, I001
from bnem.learning.parameters import NetworkProblem as NetworkProblem
