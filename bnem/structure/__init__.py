"""Finding a network's edges by structural EM. search.py has the outline."""
