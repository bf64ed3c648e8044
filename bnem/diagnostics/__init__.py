"""Tests of whether data could have come from a model. docs/checking.md has the method."""
