from bnem.diagnostics.diagnosis import Diagnosis as Diagnosis  # TEMP
