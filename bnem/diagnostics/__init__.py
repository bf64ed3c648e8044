"""Tests of whether data could have come from a model. docs/methods.md has the method."""
