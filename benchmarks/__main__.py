"""Measures, and rewrites the tables that the docs mark with <!-- benchmark: NAME -->.

python -m benchmarks [NAME]...
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command does; it must be set before NumPy loads

import compileall
import importlib
import pkgutil
import re
import sys
import warnings
from pathlib import Path

import benchmarks
import bnem
from benchmarks import jobs


def _sections() -> dict:
    """Each module of this package lists its own in `SECTIONS`."""
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name not in _PROGRAMS]
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names]
    found = [section for module in modules for section in vars(module).get("SECTIONS", ())]
    return {section.__name__.replace("_", "-"): section for section in found}


_PROGRAMS = ("__main__", "peers", "watched")  # importing one would run it
SECTIONS = _sections()


def publish(name: str, table: str) -> None:
    """Put a table into every page that marks a place for it."""
    for page in [jobs.ROOT / "README.md", *(jobs.ROOT / "docs").rglob("*.md")]:
        marked = rf"(<!-- benchmark: {name} -->\n).*?(<!-- end -->)"
        text, found = re.subn(
            marked, lambda match: f"{match[1]}\n{table}\n\n{match[2]}", page.read_text("utf-8"), flags=re.DOTALL
        )
        if found:
            page.write_text(text, "utf-8")


def main(names: list[str]) -> None:
    """Measure and publish the named sections, or else all."""
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"No section {', '.join(unknown)}. Choose from: {', '.join(SECTIONS)}.")
    warnings.simplefilter("ignore", UserWarning)
    jobs.WORK.mkdir(exist_ok=True)
    compileall.compile_dir(Path(bnem.__file__).parent, quiet=1)  # as pip does for an installed copy
    os.environ.pop("OPENBLAS_NUM_THREADS")  # peers get every core
    for name in names or SECTIONS:
        table = SECTIONS[name]()
        print(f"\n{name}\n\n{table}", flush=True)
        publish(name, table)


if __name__ == "__main__":
    main(sys.argv[1:])
