from bnem.inference.sequence.posterior import SequencePosterior  # noqa: F401  # TEMP
