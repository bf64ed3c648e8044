from bnem.options import FitOptions as FitOptions  # TEMP
from bnem.options import Sweep as Sweep  # TEMP
