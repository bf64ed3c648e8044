from bnem.options import DiffJob as DiffJob  # TEMP
