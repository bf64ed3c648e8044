"""pool: Rubin's rules, which combine an analysis of each draw of a multiple imputation into one."""

import math
from typing import TYPE_CHECKING

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError

if TYPE_CHECKING:
    import pandas as pd

_UPPER_QUANTILE = 0.975


def pool(estimates: object, variances: object, df: float = math.inf) -> "pd.DataFrame":
    """Combine the draws' estimates and their variances, the squared standard errors, by Rubin's rules.

    Each has a row for each draw, and a column for each term if there are several. The result has a row for each term:
    `estimate`, `se`, `df`, the 95% interval from `low` to `high`, and `missing_information`, the share of the
    information that the blanks took. For a small sample pass `df`, the degrees of freedom of one draw's analysis.
    """
    import pandas as pd
    from scipy.special import stdtrit

    of_draws, their_variances = _by_draw(estimates, "estimates"), _by_draw(variances, "variances")
    their_variances = _with_terms_of(of_draws, their_variances)
    draws = len(of_draws)
    if draws < 2:
        raise BnemError("pool needs at least 2 draws, and `estimates` has a row for each. Impute with `draws=20`.")
    if (their_variances < 0).any(axis=None):
        raise BnemError("`variances` has a negative number. Pass the squares of the standard errors.")
    if not isinstance(df, int | float | np.number) or not df > 0:
        raise BnemError(f"`df` is {df!r}, but must be a positive number.")

    estimate = of_draws.mean().to_numpy()
    between = (1 + 1 / draws) * of_draws.var().to_numpy()
    total = their_variances.mean().to_numpy() + between
    share = between / np.where(total > 0, total, 1)  # of the variance that is due to the blanks
    freedom = _degrees_of_freedom(share, draws, df)
    reach = stdtrit(freedom, _UPPER_QUANTILE) * np.sqrt(total)
    columns = {
        "estimate": estimate,
        "se": np.sqrt(total),
        "df": freedom,
        "low": estimate - reach,
        "high": estimate + reach,
        "missing_information": np.where(share > 0, share + (1 - share) * 2 / (freedom + 3), 0),
    }
    return pd.DataFrame(columns, index=of_draws.columns)


@np.errstate(divide="ignore")
def _degrees_of_freedom(share: Floats, draws: int, complete: float) -> Floats:
    """Rubin's, or with a finite number for complete data, Barnard and Rubin's."""
    rubins = (draws - 1) / share**2
    if complete == math.inf:
        return rubins
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    return 1 / (1 / rubins + 1 / observed)


def _by_draw(values: object, name: str) -> "pd.DataFrame":
    """An argument as finite numbers, [draw, term]."""
    import pandas as pd

    try:
        frame = pd.DataFrame(values).astype(float)
    except (TypeError, ValueError):
        raise BnemError(f"`{name}` must be numbers, with a row for each draw and a column for each term.") from None
    for draw, term in np.argwhere(~np.isfinite(frame.to_numpy()))[:1]:
        raise BnemError(
            f"`{name}` has {frame.iat[draw, term]} for the term {frame.columns[term]} in row {draw + 1}. "
            "Every draw needs a number for every term."
        )
    return frame


def _with_terms_of(estimates: "pd.DataFrame", variances: "pd.DataFrame") -> "pd.DataFrame":
    """The variances with their terms in the order of the estimates: by name if both have names, else by position."""
    if estimates.shape != variances.shape:
        shapes = [f"{len(own)} by {own.shape[1]}" for own in (estimates, variances)]
        raise BnemError(f"`estimates` is {shapes[0]} and `variances` is {shapes[1]}, but both must be draws by terms.")
    positions = list(range(estimates.shape[1]))
    of_estimates, of_variances = list(estimates.columns), list(variances.columns)
    if len(positions) == 1 or of_variances in (of_estimates, positions) or of_estimates == positions:
        return variances
    for term in of_estimates:
        if term not in of_variances:
            raise BnemError(f"`estimates` has the term {term}, and `variances` does not. Give both the same terms.")
    return variances[of_estimates]
