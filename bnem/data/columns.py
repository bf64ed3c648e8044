"""TEMP: its names have moved."""

from bnem.data.matching import Columns as Columns  # TEMP
from bnem.data.matching import headers_to_find as headers_to_find  # TEMP
