from bnem.structure.graphs import constraints_of, refuse_contradictions, unsearched  # noqa: F401  # TEMP
