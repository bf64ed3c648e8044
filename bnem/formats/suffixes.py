"""# TEMP: bnem.formats.files"""

from bnem.formats.files import chosen_format, promised_format, require_suffix  # noqa: F401
