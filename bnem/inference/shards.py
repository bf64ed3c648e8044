"""TEMP: bnem.data.dataset."""

from bnem.data.dataset import Dataset as Dataset  # TEMP
from bnem.data.dataset import LocalParts as LocalParts  # TEMP
from bnem.data.dataset import Parts as Parts  # TEMP

Here = LocalParts  # TEMP
Spread = Parts  # TEMP
