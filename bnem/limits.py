"""The bounds on a model, wherever it comes from. No NumPy is imported, since `bnem --help` reads some of them."""

MAX_STATES = 30_000  # of one variable
MAX_TABLE_VARIABLES = 32
MAX_TABLE_CELLS = 10**7
MAX_MODEL_CELLS = 10**8  # of all its tables
MAX_PSEUDO_COUNT = 1e18
MAX_POSITION = 1e9  # in a drawing, in pixels
