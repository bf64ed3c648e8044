from bnem.options import DEFAULT_MISSING as DEFAULT_MISSING  # TEMP
from bnem.options import ReadOptions as ReadOptions  # TEMP
