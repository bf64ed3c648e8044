"""Variables, the three kinds of model and the fit record: plain data that validates itself."""
