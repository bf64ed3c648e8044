# TEMP bnem.inference.mixed.integrals
from bnem.inference.mixed.integrals import Integral

Weighing = Integral  # TEMP
