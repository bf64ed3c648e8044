"""# TEMP: bnem.modelfile.documents"""

from bnem.modelfile.documents import emit, yaml_text  # noqa: F401
