from bnem.display.report import report_page as report_page  # TEMP
from bnem.display.report import sensitivity_page as sensitivity_page  # TEMP
