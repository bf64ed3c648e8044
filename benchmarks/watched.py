"""The bnem command, which also reports when each stage began and its peak memory (on Linux)."""

import json
import os
import re
import sys
import time
from pathlib import Path

from bnem.cli.process import main
from bnem.runtime.progress import listening

marks: dict[str, float] = {}
leave = os._exit


def note(stage: str, detail: str) -> None:
    marks.setdefault("passes" if stage == "fitting" else stage, time.time())


def report(code: int) -> None:
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    print(json.dumps(marks | {"peak": peak}), file=sys.stderr, flush=True)
    leave(code)


if __name__ == "__main__":
    os._exit = report
    with listening(note):
        main()
