"""The parts of score: its totals, the figures of a prediction, and cross-validation."""
