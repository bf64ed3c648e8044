"""TEMP: its names have moved."""

from bnem.data.cases import SpillFile as SpillFile  # TEMP

Shelf = SpillFile  # TEMP
