from bnem.api.diagnose import fails as fails  # TEMP
