# TEMP
# ruff: noqa: F401, I001
from bnem.learning.learner import Learner as Learner
from bnem.learning.learner import Refit as Refit
from bnem.learning.learner import RuledOut as RuledOut

refit = Learner.refit
