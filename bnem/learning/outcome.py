# TEMP
# ruff: noqa: F401, I001
from bnem.data.dataset import observable_scopes as observable_scopes
from bnem.learning.learner import never_observed as never_observed
from bnem.learning.learner import never_seen as never_seen
from bnem.learning.starts import local_optimum as local_optimum
