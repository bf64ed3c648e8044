"""The hook by which a wheel, or an editable install, gets its compiled kernels. See build_kernels.py."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))
import build_kernels  # noqa: E402


class KernelsHook(BuildHookInterface):
    """Compiles for this platform, or for the one that the environment variable BNEM_PLATFORM names."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile the kernels, and say where they go."""
        name = os.environ.get("BNEM_PLATFORM")
        platform = build_kernels.PLATFORMS[name] if name else build_kernels.this_platform()
        if version == "editable":
            folder, cache = build_kernels.SOURCES / "lib", build_kernels.CACHE
        else:
            self.scratch = tempfile.TemporaryDirectory()  # lasts as long as the hook
            folder, cache = Path(self.scratch.name, "lib"), Path(self.scratch.name, "cache")
            build_data["force_include"][str(folder)] = "bnem/kernels/lib"
        build_kernels.build(platform, build_kernels.shipped_variants(platform), folder, cache)
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform.wheel_tag}"
