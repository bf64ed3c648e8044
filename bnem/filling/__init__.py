"""Completed rows for people: blanks filled in, and rows drawn from a model."""
