# TEMP bnem.inference.mixed.gaussian
from bnem.inference.mixed.gaussian import Standardiser

Measures = Standardiser  # TEMP
