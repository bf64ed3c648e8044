from bnem.api.init import run_init

init = run_init  # TEMP
