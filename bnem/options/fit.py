from bnem.options import FitJob as FitJob  # TEMP
