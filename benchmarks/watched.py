"""The bnem command, which also prints its peak memory in bytes as its last message (on Linux)."""

import os
import re
import sys
from pathlib import Path

from bnem.cli.process import main

leave = os._exit


def report(code: int) -> None:
    """Print the peak, and end the process."""
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(peak, file=sys.stderr, flush=True)
    leave(code)


if __name__ == "__main__":
    os._exit = report
    main()
