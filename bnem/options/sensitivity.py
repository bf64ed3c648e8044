from bnem.options import SensitivityJob as SensitivityJob  # TEMP
