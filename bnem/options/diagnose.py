from bnem.options import DiagnoseJob as DiagnoseJob  # TEMP
