"""The compiled engine: exact variable elimination, planned once for each pattern of blanks. In reading order:

graph      the model's factor graph, as arrays
records    lists of integer records, and finding the distinct ones
cutting    observed values cut each case into independent *pieces*
keys       in a small network, finding the equal pieces before they are cut
programs   an order of elimination and a *program* for each *shape* of piece
plan       all the pieces of a data set, divided into tasks for threads
sweeps     running the programs, on numbers or on vectors
engine     the E-step, which sums over the cases
per_case   results for each case

The loops are in bnem/kernels.
"""
