"""The ways in which a variable of a Bayesian network can depend on its parents. base.py says what each provides."""
