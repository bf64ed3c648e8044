"""Sources: files of every format, and DataFrames, as blocks of text."""
