"""TEMP: its names have moved."""

from bnem.data.matching import share_declared_states as share_declared_states  # TEMP
