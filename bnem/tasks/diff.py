from bnem.api.diff import run_diff

diff = run_diff  # TEMP
