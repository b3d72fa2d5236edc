"""The user's own draws, as other programs hand them over."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import brjax
from brjax.io.draws import UserDraws
from tests.summaries import criterion

SPEC = brjax.Spec(arms=["a", "b"], criteria={"p": criterion(variable="p")})
EXPECTED = [[1, 2, 3], [11, 12, 13]]
LONG = pd.DataFrame({".draw": [1, 2, 3] * 2, "arm": list("aaabbb"), "p": np.ravel(EXPECTED)})
REVERSED = pd.DataFrame({"b": EXPECTED[1], "a": EXPECTED[0]})


@pytest.mark.parametrize(
    "source",
    [
        {"p": REVERSED},
        {"p": pd.DataFrame(np.transpose(EXPECTED))},
        {"p": xr.DataArray(REVERSED, dims=("draw", "arm"))},
        {"p": xr.DataArray(np.transpose(EXPECTED))},
        LONG.assign(**{".chain": np.nan}),
    ],
)
def test_arms_go_by_their_labels(source):
    assert UserDraws(source, SPEC).by_arm("p").tolist() == EXPECTED


def test_rows_of_different_quantities_are_not_pooled():
    stacked = pd.concat([LONG.assign(outcome="rash"), LONG.assign(outcome="pain", p=0)])
    with pytest.raises(brjax.InputError, match=r"repeats a draw of 'p' \(row 1: '1'"):
        UserDraws(stacked, SPEC).by_arm("p")
    with pytest.raises(brjax.InputError, match="repeats a draw"):
        UserDraws(LONG, SPEC).single("p")
