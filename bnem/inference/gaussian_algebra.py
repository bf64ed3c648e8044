"""Linear algebra on a stack of small matrices, one for each pattern of blanks."""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints

_LARGEST_BY_HAND = 16  # rows of a matrix; above this, LAPACK is the faster


class PivotedQR(NamedTuple):
    """For each pattern, matrix[:, columns] = basis upper."""

    basis: Floats  # [pattern, row, column]: orthonormal
    upper: Floats  # [pattern, column, column]: triangular
    columns: Ints  # [pattern, column]: those asked for, in the order that they were taken in


def pivoted_qr(matrix: Floats, columns: Ints) -> PivotedQR:
    """The QR factors of some columns of a matrix, for each row of `columns`.

    Rows of very different sizes keep their digits only if the large rows and columns go first (Cox and Higham, 1998).
    """
    from scipy.linalg import qr

    patterns, count = columns.shape
    chosen = matrix.T[columns].swapaxes(1, 2)  # [pattern, row, column]
    large_rows_first = np.argsort(-np.abs(chosen).max(axis=2))
    basis = np.empty_like(chosen)
    upper = np.empty((patterns, count, count))
    order = np.empty_like(columns)
    for pattern, rows in enumerate(large_rows_first):
        factors = qr(chosen[pattern, rows], mode="economic", pivoting=True, check_finite=False)
        basis[pattern, rows], upper[pattern], order[pattern] = factors
    return PivotedQR(basis, upper, np.take_along_axis(columns, order, axis=1))


def inverse_of_upper(stack: Floats) -> Floats:
    """The inverse of each upper triangular matrix in [pattern, row, column].

    Small ones are back-substituted for all patterns at once; LAPACK would spend its time going from one to the next.
    """
    if stack.shape[1] > _LARGEST_BY_HAND:
        return np.linalg.inv(stack)
    upper = np.ascontiguousarray(stack.transpose(1, 2, 0))  # [row, column, pattern]
    inverse = np.zeros_like(upper)
    for row in reversed(range(len(upper))):
        later = slice(row + 1, None)
        inverse[row, row] = 1
        inverse[row, later] = -np.einsum("kp,kjp->jp", upper[row, later], inverse[later, later])
        inverse[row, row:] /= upper[row, row]
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))
