"""Learning a discrete Bayesian network."""
