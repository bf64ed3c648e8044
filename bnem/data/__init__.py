"""From text cells to coded cases, by one path for files and DataFrames."""
