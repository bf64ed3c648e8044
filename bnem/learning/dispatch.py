# TEMP
# ruff: noqa: F401, I001
from bnem.learning.fitting import learner_for as learner_for
from bnem.learning.learner import Learner as Learner
