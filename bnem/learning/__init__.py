"""The EM loop, and what each kind of model gives it."""
