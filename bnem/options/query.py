from bnem.options import QueryJob as QueryJob  # TEMP
