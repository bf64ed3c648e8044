"""Reading CSV files, Parquet files and DataFrames as blocks of text, and writing CSV."""
