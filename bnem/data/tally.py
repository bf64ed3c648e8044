"""TEMP: its names have moved."""

from bnem.data.checks import Tally as Tally  # TEMP
