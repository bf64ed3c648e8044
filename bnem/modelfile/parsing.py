"""# TEMP: bnem.modelfile.documents"""

from bnem.modelfile.documents import line_of, parse_document, with_lines  # noqa: F401
