from bnem.options import DataJob as DataJob  # TEMP
from bnem.options import Job as Job  # TEMP
