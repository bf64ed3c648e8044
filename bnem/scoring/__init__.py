"""How well a model accounts for data, and how well it predicts one variable from the others."""
