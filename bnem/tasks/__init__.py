"""One file for each job, between the files and the mathematics."""
