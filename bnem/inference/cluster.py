"""TEMP: its names have moved."""

from bnem.data.cluster import Cluster as Cluster  # TEMP
from bnem.data.cluster import connect as connect  # TEMP
