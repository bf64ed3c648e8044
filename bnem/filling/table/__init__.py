"""Filling a table for which there is no model, by fitting dense networks with latent variables to it. In reading order:

coding     the table's cells as bins for the trees, and as scores for the normal distributions
trees      hidden trees, which follow curves, steps and states
normals    one normal distribution, mixtures of them and factor models, which keep every weak link
groups     what a column of very many states tells about the others
trial      which observed cells are hidden, to test the networks on
blend      several of each, weighted for each column by cells that were held out
matching   draws for multiple imputation
exact      totals and copies, which need no estimate
filling    all of these, learned from a sample of the rows
filler     the rows of the output
"""
