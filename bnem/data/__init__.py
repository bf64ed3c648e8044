"""From DATA to coded cases, and from rows back to CSV.

A source (sources/) gives blocks of text. Its columns are matched to the model (matching.py), and its cells are coded
(reading.py, coders.py, familiar.py) as blocks of cases (cases.py). loading.py makes a data set of those (dataset.py),
and runs the checks on it (checks.py).
"""
