"""Learning a linear-Gaussian network."""
