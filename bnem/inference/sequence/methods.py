from bnem.inference.sequence.engine import sequence_engine  # noqa: F401  # TEMP
from bnem.inference.sequence.posterior import (  # noqa: F401  # TEMP
    SequencePosterior,
    first_impossible_step,
    posteriors_of,
    sequence_posterior,
)
