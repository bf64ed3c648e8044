# TEMP bnem.inference.mixed.gaussian
from bnem.inference.mixed.gaussian import TOO_FAR, too_narrow  # noqa: F401
