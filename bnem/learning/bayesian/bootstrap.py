# TEMP
# ruff: noqa: F401, I001
from bnem.learning.bootstrap import Bootstrap as Bootstrap
from bnem.learning.bootstrap import Replicate as Replicate
