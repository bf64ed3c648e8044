"""The network that predicts one variable best, whichever of the others are blank: `learn --target`.

A logistic child of every column would predict well, but a case with many blanks would have to be summed over all their
joint states. So the columns are children instead, of the target and of a latent profile, and a blank one drops out.
Their parameters are not those of maximum likelihood, which would be overconfident. They are set so that, for a case
with no blanks, the target's posterior is exactly that of a ridge regression.

    columns.py      the cases as arrays, and what a normal distribution makes of their blanks
    ridge.py        logistic and linear regressions, with the ridge chosen by cross-validation
    bands.py        numbers whose effect bends
    mixture.py      the distribution of the columns in each class and profile, and how it is learned
    sample.py       the cases in standard units, and the mixture written as families
    continuous.py   the network for a continuous target
    network.py      the whole job, and the network for a discrete target
"""
