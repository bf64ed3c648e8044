from bnem.options import SampleJob as SampleJob  # TEMP
