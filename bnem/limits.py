"""The bounds that hold alike in a model file and in an option. No NumPy is imported, since `bnem --help` reads them."""

MAX_STATES = 30_000  # of one variable
MAX_PSEUDO_COUNT = 1e18
