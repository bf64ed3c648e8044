"""TEMP: goes with inference/gaussian.py."""

from typing import Any

GaussianNetwork = Any  # TEMP
