"""The compiled engine: cut cases into pieces, plan each shape of piece once, and sweep the plans in Numba."""
