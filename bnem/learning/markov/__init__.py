"""Learning a Markov random field."""
