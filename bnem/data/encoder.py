"""TEMP: its names have moved."""

from bnem.data.reading import Encoder as Encoder  # TEMP
