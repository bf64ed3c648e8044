"""The bnem command, which also reports whether it compiled anything, and its peak memory (on Linux)."""

import json
import os
import re
import sys
from pathlib import Path

from bnem.cli.process import main
from bnem.progress import listening

stages: set[str] = set()
leave = os._exit


def note(stage: str, detail: str) -> None:
    stages.add(stage)


def report(code: int) -> None:
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    compiled = any(stage.endswith("compiling") for stage in stages)
    print(json.dumps({"compiled": compiled, "peak": peak}), file=sys.stderr, flush=True)
    leave(code)


if __name__ == "__main__":
    os._exit = report
    with listening(note):
        main()
