"""The benchmark. See __main__.py."""
