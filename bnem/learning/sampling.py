# TEMP
# ruff: noqa: F401, I001
from bnem.learning.resampling import Sampling as Sampling
from bnem.learning.resampling import Z as Z
from bnem.learning.resampling import student as student
