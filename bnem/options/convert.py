from bnem.options import ConvertJob as ConvertJob  # TEMP
