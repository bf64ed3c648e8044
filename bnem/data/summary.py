"""TEMP: its names have moved."""

from bnem.data.dataset import Summary as Summary  # TEMP
from bnem.data.dataset import summarise as summarise  # TEMP
from bnem.data.dataset import total as total  # TEMP
