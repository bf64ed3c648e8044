"""Exact inference: engines for learning, and posteriors for applying a model."""
