from bnem.options import InitJob as InitJob  # TEMP
