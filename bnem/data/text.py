"""TEMP: its names have moved."""

from bnem.data.sources.base import TextBlock as TextBlock  # TEMP
from bnem.data.sources.base import TextColumn as TextColumn  # TEMP
from bnem.text import Matcher as Matcher  # TEMP
from bnem.text import exact_value as exact_value  # TEMP
from bnem.text import folded as folded  # TEMP
from bnem.text import guarded as guarded  # TEMP
from bnem.text import matcher_of as matcher_of  # TEMP
from bnem.text import numeral as numeral  # TEMP
from bnem.text import state_name as state_name  # TEMP
from bnem.text import trimmed as trimmed  # TEMP
from bnem.text import unguarded as unguarded  # TEMP
