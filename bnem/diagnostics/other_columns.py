from bnem.diagnostics.blanks import OtherColumns as OtherColumns  # TEMP
