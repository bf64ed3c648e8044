"""Model files, data files, other tools' formats, and output that is whole or absent."""
