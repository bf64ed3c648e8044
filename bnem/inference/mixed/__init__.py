"""Inference in a network with continuous variables, or with other factors that differ from case to case.

Each group of such variables gives each case one small factor, over the discrete variables that the case hides, with
its blank continuous ones integrated out. The compiled engine then sums over the states as it always does.

    gaussian.py    conditions Gaussian variables on what a case observes
    groups.py      finds the groups, and what each case leaves unknown in one
    integrals.py   integrates a group's density, by quadrature where it has logistic or ordinal variables
    chunks.py      hands the cases' factors to the compiled engine
    mixture.py     a short cut for cases that hide only their class
    engine.py      the E-step
    posterior.py   the answers of a fitted network
"""
