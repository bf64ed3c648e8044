"""Inference in sequences.

Within one step, everything is summed out except the *interface*: the hidden variables that other steps depend on.
That leaves a small table for each distinct step, its *link* (links.py), and a sequence is a chain of links, along
which messages run (forward_backward.py). If the interface has a hidden continuous variable, the sequence is unrolled
instead (unrolling.py). engine.py puts both ways to use for learning, and posterior.py for applying a model.
"""
