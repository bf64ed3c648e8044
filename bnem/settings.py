from bnem.options import Options as Options  # TEMP
from bnem.options import as_label as as_label  # TEMP
from bnem.options import as_labels as as_labels  # TEMP
from bnem.options import flag_name as flag_name  # TEMP
