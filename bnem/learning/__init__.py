"""Learning a model's parameters from cases with blanks.

Start at `em.run_em`, the loop for every kind of model. `parameters` gives it the two steps for a network, and `ipf`
those for a field. `network` and `field` run a whole fit with its checks, and jobs come in through `fitting`.
"""
