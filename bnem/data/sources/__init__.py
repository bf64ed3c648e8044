"""Reading data files and DataFrames as blocks of text, and writing CSV."""
