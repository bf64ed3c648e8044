from bnem.options import ImputeJob as ImputeJob  # TEMP
