from bnem.structure.search import EdgeFindings, find_edges  # noqa: F401  # TEMP
