"""The parts of pgmpy that bnem uses. The import takes seconds, so import this module only where it is needed."""

import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # pgmpy warns of its own deprecations at import
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

__all__ = ["DiscreteBayesianNetwork", "DiscreteFactor", "DiscreteMarkovNetwork", "TabularCPD", "VariableElimination"]
