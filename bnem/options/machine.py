from bnem.options import MachineOptions as MachineOptions  # TEMP
