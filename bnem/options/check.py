from bnem.options import CheckJob as CheckJob  # TEMP
