from bnem.options import ReportJob as ReportJob  # TEMP
