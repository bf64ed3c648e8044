"""Compile the kernels in bnem/kernels into libraries. Installing bnem runs this, and so does `make kernels`.

The compiler is the Clang inside the `ziglang` package, which builds for every platform from any. What it makes is
kept under a hash of what went in, so only edited files are compiled again. A source file adds flags of its own
with a comment that ends "compile with: FLAGS".
"""

import argparse
import functools
import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent
SOURCES = ROOT / "bnem" / "kernels"
CACHE = ROOT / "build" / "kernels"  # unless the environment variable BNEM_BUILD_CACHE names another folder


class Platform(NamedTuple):
    """An operating system on a kind of processor."""

    target: str  # Zig's name for it
    suffix: str
    wheel_tag: str


PLATFORMS = {
    "linux-x86_64": Platform("x86_64-linux-gnu.2.17", ".so", "manylinux_2_17_x86_64"),
    "linux-aarch64": Platform("aarch64-linux-gnu.2.17", ".so", "manylinux_2_17_aarch64"),
    "darwin-x86_64": Platform("x86_64-macos.11.0", ".dylib", "macosx_11_0_x86_64"),
    "darwin-arm64": Platform("aarch64-macos.11.0", ".dylib", "macosx_11_0_arm64"),
    "win32-amd64": Platform("x86_64-windows-gnu", ".dll", "win_amd64"),
}

VARIANTS = {
    "baseline": ["-O2", "-mcpu=baseline"],
    "x86-64-v3": ["-O2", "-mcpu=x86_64_v3"],
    "x86-64-v4": ["-O2", "-mcpu=x86_64_v4", "-mprefer-vector-width=512"],
    "checked": ["-O1", "-mcpu=baseline", "-DCHECKED", "-fsanitize=undefined", "-fsanitize-trap=undefined"],
}
COMMON_FLAGS = ["-g0", "-fomit-frame-pointer", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
CPP_FLAGS = [
    "-std=c++2c",
    "-fno-exceptions",  # these three need the C++ library, which is not linked
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-math-errno",
    "-fmax-type-align=8",  # NumPy aligns an array for a double, not for a vector
    "-Wno-psabi",  # no vector is passed to another library
]


def this_platform() -> Platform:
    """The platform that this Python runs on."""
    name = f"{sys.platform}-{platform.machine().lower()}"
    if name in PLATFORMS and (sys.platform != "linux" or platform.libc_ver()[0] == "glibc"):
        return PLATFORMS[name]
    return Platform(
        "native", ".dll" if sys.platform == "win32" else ".so", re.sub("[-.]", "_", sysconfig.get_platform())
    )


def shipped_variants(for_platform: Platform) -> list[str]:
    """The variants that an installation has."""
    is_x86_64 = for_platform.wheel_tag.endswith(("x86_64", "amd64"))
    return ["baseline", "x86-64-v3", "x86-64-v4"] if is_x86_64 else ["baseline"]


def build(for_platform: Platform, variants: list[str], folder: Path, cache: Path, strict: bool = False) -> None:
    """Put a library for each variant into a folder, and the one that chooses between them."""
    common = ["-target", for_platform.target, *COMMON_FLAGS, *(["-Werror"] if strict else [])]
    kernels = sorted(SOURCES.glob("*.cpp"))
    libraries = {name: (["c++", *common, *CPP_FLAGS, *VARIANTS[name]], kernels) for name in variants}
    libraries["processor"] = (["cc", *common, *VARIANTS["baseline"]], [SOURCES / "processor.c"])

    cache = _folder(cache)
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = {
            name: [pool.submit(_compiled, command, source, cache) for source in sources]
            for name, (command, sources) in libraries.items()
        }
        for name, compiling in objects.items():
            library = _linked(for_platform, [future.result() for future in compiling], cache)
            _install(library, folder / f"{name}{for_platform.suffix}")


def check_other_systems(cache: Path) -> None:
    """Compile the kernels for Windows and macOS, whose C headers differ. Nothing is optimised or linked."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name in ("win32-amd64", "darwin-arm64"):
            command = ["c++", "-target", PLATFORMS[name].target, *COMMON_FLAGS, *CPP_FLAGS, "-Werror", "-O0"]
            list(pool.map(functools.partial(_compiled, command, cache=_folder(cache)), SOURCES.glob("*.cpp")))


def _folder(cache: Path) -> Path:
    cache = Path(os.environ.get("BNEM_BUILD_CACHE") or cache).resolve()
    cache.mkdir(parents=True, exist_ok=True)
    return cache


def _compiled(command: list[str], source: Path, cache: Path) -> Path:
    own_flags = re.findall(r"^//.* compile with: (.+)", source.read_text(encoding="utf-8"), re.MULTILINE)
    return _made([*command, *" ".join(own_flags).split(), "-c", source.name], _text_with_headers(source), ".o", cache)


def _linked(for_platform: Platform, objects: list[Path], cache: Path) -> Path:
    command = ["cc", "-target", for_platform.target, "-mcpu=baseline", "-O2", "-shared", "-s"]
    if for_platform.suffix == ".so":
        command.append("-Wl,-z,defs")  # a missing function is an error here, and not when the library is loaded
    return _made([*command, *map(str, objects)], "", for_platform.suffix, cache)


def _text_with_headers(source: Path) -> str:
    text = source.read_text(encoding="utf-8")
    return text + "".join(_text_with_headers(SOURCES / name) for name in re.findall(r'#include "(.+)"', text))


def _made(command: list[str], inputs: str, suffix: str, cache: Path) -> Path:
    """The file that a command of Zig's makes from some inputs. The command is run only if the cache lacks it."""
    key = repr([importlib.metadata.version("ziglang"), command, inputs])
    path = cache / (hashlib.sha256(key.encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            output = Path(scratch) / f"kernels{suffix}"
            caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache / "zig"), "ZIG_LOCAL_CACHE_DIR": scratch}
            zig = [sys.executable, "-m", "ziglang", *command, "-o", str(output)]
            if subprocess.run(zig, cwd=SOURCES, env=os.environ | caches).returncode:
                sys.exit(f"Could not build the kernels: the compiler failed on {command[-1]}.")
            output.replace(path)
    return path


def _install(library: Path, path: Path) -> None:
    if not path.exists() or path.read_bytes() != library.read_bytes():
        path.unlink(missing_ok=True)  # writing over it would crash a process that has it loaded
        shutil.copy(library, path)


def main() -> None:
    """Build the libraries of this checkout."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=f"any of {', '.join(VARIANTS)}; by default, those that are shipped")
    parser.add_argument("--strict", action="store_true", help="refuse warnings, and what would not compile elsewhere")
    options = parser.parse_args()
    if unknown := set(options.variants) - set(VARIANTS):
        parser.error(f"there is no variant {unknown.pop()}")
    variants = options.variants or shipped_variants(this_platform())
    build(this_platform(), variants, SOURCES / "lib", CACHE, options.strict)
    if options.strict:
        check_other_systems(CACHE)


if __name__ == "__main__":
    main()
