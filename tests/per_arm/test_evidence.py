"""Each kind of evidence against its closed form, against NUTS, and in each way that it can be given."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import brjax
from tests.summaries import criterion, one_criterion
from tests.trials import ARMS, mixed_spec, mixed_trial

SCORES = {"levels": ["low", "middle", "high"], "scores": [0, 1, 1]}
CASES = {
    "binary": ("binary", {"events": 13, "n": 43}, {}, stats.beta(13.5, 30.5)),
    "no events": ("binary", {"events": 0, "n": 20}, {}, stats.beta(0.5, 20.5)),
    "binary prior": ("binary", {"events": 3, "n": 9}, {"prior": {"beta": [2, 7]}}, stats.beta(5, 13)),
    "continuous": ("continuous", {"mean": 1e6, "sd": 3, "n": 9}, {}, stats.t(8, 1e6, 1)),
    "standard error": ("continuous", {"mean": 2, "se": 0.5, "n": 16}, {}, stats.t(15, 2, 0.5)),
    # The earlier sample 0, 2 and the data 4, 6, 8, 10 have together the mean 5 and the variance 14.
    "earlier sample": (
        "continuous",
        {"mean": 7, "sd": (20 / 3) ** 0.5, "n": 4},
        {"prior": {"mean": 1, "sd": 2**0.5, "n": 2}},
        stats.t(5, 5, (14 / 6) ** 0.5),
    ),
    "ordinal": (
        "ordinal",
        {"counts": [5, 0, 9]},
        SCORES | {"prior": {"dirichlet": [1, 2, 3]}},
        stats.beta(14, 6),
    ),
    "count": ("count", {"events": 7, "exposure": 2000.0}, {}, stats.gamma(7.5, scale=1 / 2000)),
    "count prior": (
        "count",
        {"events": 0, "exposure": 3},
        {"prior": {"gamma": [2, 1]}},
        stats.gamma(2, scale=1 / 4),
    ),
    "exponential": (
        "time_to_event",
        {"events": 30, "exposure": 300},
        {"summary": "median"},
        stats.invgamma(30.5, scale=300 * np.log(2)),
    ),
}
STATED = {
    "normal": ("continuous", {"normal": [1, 2]}, {}, stats.norm(1, 2)),
    "lognormal": ("continuous", {"lognormal": [1, 0.5]}, {}, stats.lognorm(0.5, scale=np.e)),
    "student_t": ("continuous", {"student_t": [1, 2, 5]}, {}, stats.t(5, 1, 2)),
    "gamma": ("count", {"gamma": [3, 2]}, {}, stats.gamma(3, scale=0.5)),
    "uniform": ("binary", {"uniform": [0.2, 0.3]}, {}, stats.uniform(0.2, 0.1)),
    "estimate": (
        "count",
        {"estimate": 2, "lower": 1, "upper": 4},
        {},
        stats.lognorm(np.log(2) / 1.959964, scale=2),
    ),
}


def all_of(cases, **top):
    criteria = {
        name: one_criterion(kind, entry, **keys)["criteria"]["x"]
        for name, (kind, entry, keys, _) in cases.items()
    }
    return brjax.assess({"arms": ["a", "b"], "criteria": criteria, **top})


@pytest.mark.parametrize("sampler", ["exact", "nuts"])
def test_posteriors_have_their_closed_forms(sampler):
    cases = CASES | STATED
    result = all_of(cases, model={"sampler": sampler})
    assert result.converged
    assert (result.summary["diagnostics"]["max_rhat"] is None) == (sampler == "exact")
    effective = min(result.summary["diagnostics"]["min_ess"] or np.inf, 10_000)
    for (name, (*_, expected)), (first, second) in zip(cases.items(), result.fit.effects[0].T, strict=True):
        assert stats.kstest(first, expected.cdf).statistic < 2.2 / np.sqrt(effective), name
        assert abs(stats.spearmanr(first, second).statistic) < 4.5 / np.sqrt(effective), name


def test_a_lopsided_published_interval_is_kept():
    entry = {"estimate": 9.72, "lower": 6.6, "upper": 11.7}
    draws = brjax.assess(one_criterion("time_to_event", entry, summary="median")).fit.effects[0, :, 0, 0]
    assert [(draws < x).mean() for x in (6.6, 9.72, 11.7)] == pytest.approx([0.025, 0.5, 0.975], abs=0.006)


def test_rows_give_what_their_summaries_give_and_mix_with_them():
    trial = mixed_trial()
    rows = {
        k: v
        for k, v in mixed_spec(["score", "grade", "rash", "attacks"]).items()
        if k in ("arms", "criteria")
    } | {"model": {"independent": True}}
    groups = {arm: trial[trial["arm"] == arm] for arm in ARMS}
    summaries = {
        "score": lambda g: {"mean": g["score"].mean(), "sd": g["score"].std(), "n": int(g["score"].count())},
        "grade": lambda g: {"counts": g["grade"].value_counts().sort_index().tolist()},
        "rash": lambda g: {"events": int(g["rash"].sum()), "n": int(g["rash"].count())},
        "attacks": lambda g: {"events": int(g["attacks"].sum()), "exposure": g["years"].sum()},
    }
    with pytest.warns(
        brjax.ModelWarning, match="'attacks' vary .* times as much as Poisson's.* leaves that out"
    ):
        expected = brjax.assess(rows, trial.drop(columns="id"))
    assert expected.summary["effects"]["rash"]["low"]["missing"] == groups["low"]["rash"].isna().sum()
    for name, summarise in summaries.items():
        given = {k: v for k, v in rows["criteria"][name].items() if k not in ("column", "exposure")}
        given["by_arm"] = {arm: summarise(group) for arm, group in groups.items()}
        mixed = brjax.assess(rows | {"criteria": rows["criteria"] | {name: given}}, trial)
        np.testing.assert_allclose(mixed.fit.effects, expected.fit.effects, rtol=1e-9)


def test_zero_events_everywhere_are_ordinary():
    table = pd.DataFrame({"arm": ["a", "b"] * 20, "bled": 0})
    result = brjax.assess(
        {"arms": ["a", "b"], "criteria": {"x": criterion("binary", 0.2, 0, column="bled")}}, table
    )
    assert result.summary["pairwise"]["a"]["b"] == pytest.approx(0.5, abs=0.02)


def test_a_prior_for_one_arm():
    spec = one_criterion("binary", {"events": 1, "n": 10}, prior_by_arm={"a": {"beta": [500, 500]}})
    assert brjax.assess(spec).effects["mean"].tolist() == pytest.approx([501 / 1010, 1.5 / 11], abs=0.002)


def test_relative_effects_on_an_observed_baseline():
    relative = {
        "link": "log",
        "baseline": {"events": 40, "n": 400},
        "mean": {"c": 0.3, "b": -0.2},
        "covariance": [[0.04, 0.01], [0.01, 0.02]],
    }
    spec = {"arms": list("abc"), "draws": 100_000, "criteria": {"x": criterion("binary", relative=relative)}}
    a, b, c = brjax.assess(spec).fit.effects[0, :, :, 0].T
    assert stats.kstest(a, stats.beta(40.5, 360.5).cdf).statistic < 2.2 / np.sqrt(len(a))
    logs = np.log([c / a, b / a])
    assert logs.mean(1) == pytest.approx([0.3, -0.2], abs=0.003)
    np.testing.assert_allclose(np.cov(logs), relative["covariance"], atol=8e-4)


@pytest.fixture(scope="module")
def correlated():
    """`[chain, draw, arm, criterion]`: the arms move together, so only kept correlation tells them apart."""
    rng = np.random.default_rng(0)
    return rng.normal(0, 1, (2, 500, 1, 2)) + rng.normal([[0, 0], [0.1, 0.1]], 0.01, (2, 500, 2, 2))


def own_spec(**variables):
    names = {"x": {"variable": "x"}, "y": {"variable": "y"}} | variables
    return {"arms": ["b", "a"], "criteria": {name: criterion(**keys) for name, keys in names.items()}}


def test_own_draws_in_every_form_keep_their_correlation(correlated, tmp_path):
    expected = brjax.assess(own_spec(), posterior=correlated)
    assert expected.summary["pairwise"]["a"]["b"] == 1
    assert expected.effects["mean"].tolist() == pytest.approx(correlated.mean((0, 1)).T.ravel())
    coords = {"treatment": ["b", "a"], "outcome": ["x", "y"]}
    cube = xr.DataArray(correlated, coords, ("chain", "draw", *coords)).isel(treatment=[1, 0])
    dataset = cube.to_dataset("outcome")
    xr.DataTree.from_dict({"posterior": dataset.assign(all=cube)}).to_netcdf(
        tmp_path / "draws.nc", engine="h5netcdf"
    )
    long = (
        dataset.to_dataframe()
        .reset_index()
        .rename(columns={"treatment": "arm"})
        .sample(frac=1, random_state=0)
    )
    long.to_csv(tmp_path / "long.csv", index=False)
    wide = pd.DataFrame(correlated.reshape(-1, 4), columns=["x[b]", "y[b]", "x[a]", "y[a]"])
    each_arm = {"by_arm": {arm: {"variable": f"x[{arm}]"} for arm in "ab"}}
    for spec, source in [
        (own_spec(), correlated.reshape(-1, 2, 2)),
        (own_spec(), {"x": correlated[..., 0], "y": correlated[..., 1]}),
        (own_spec(), dataset),
        (own_spec(), dataset.isel(treatment=[1, 0]).drop_vars("treatment")),
        (own_spec(), long),
        (own_spec(), wide),
        (own_spec(x=each_arm), wide),
        (own_spec() | {"posterior": {"path": tmp_path / "long.csv"}}, None),
        (own_spec(x=each_arm, y={"variable": "all[y]"}), tmp_path / "draws.nc"),
    ]:
        np.testing.assert_allclose(
            brjax.assess(spec, posterior=source).fit.effects, expected.fit.effects, atol=1e-14
        )


def test_own_draws_are_checked(correlated):
    frame = pd.DataFrame({"arm": list("aab"), "x": 1.0, "y": 2.0})
    for source, message in [
        (None, "names the variable 'x'"),
        (correlated[..., 0], "has the shape"),
        ({"x": correlated[..., 0], "Y": correlated[..., 1]}, "no variable 'y'. Did you mean 'Y'"),
        ({"x": correlated[..., 0], "y": correlated[:, :9, :, 1]}, "the same draws"),
        (np.where(correlated > 3, np.nan, correlated), "missing or infinite"),
        (frame, "every arm needs the same draws"),
        (xr.Dataset({"x": (("draw", "arm"), np.ones((3, 2)))}, {"arm": ["a", "c"]}), "lack 'b'"),
    ]:
        with pytest.raises(brjax.InputError, match=message):
            brjax.assess(own_spec(), posterior=source)
    with pytest.raises(brjax.InputError, match="lies within 0 and 1"):
        brjax.assess(own_spec(x={"kind": "binary", "variable": "x"}), posterior=correlated)
    with pytest.warns(brjax.ConvergenceWarning, match="may not have converged: R-hat"):
        brjax.assess(own_spec(), posterior=correlated + np.arange(2).reshape(2, 1, 1, 1))


BINARY = {"events": 1, "n": 5}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            one_criterion("binary", BINARY, {"events": 6, "n": 5}),
            r"criteria.x: by_arm.b has 6 events, above n = 5",
        ),
        (one_criterion("continuous", {"mean": 1, "sd": -1, "n": 5}), r"by_arm.a.sd: Must not be negative"),
        (one_criterion("continuous", {"mean": 1, "sd": 1, "n": 1}), "n of 2 or more"),
        (one_criterion("continuous", BINARY), r"A continuous criterion takes \{ mean, sd, n \}"),
        (one_criterion("binary", BINARY | {"beta": [1, 1]}), "A binary criterion takes"),
        (one_criterion("binary", {"exact": 35}), r"5% is 0.05"),
        (
            one_criterion("binary", {"estimate": 0.3, "lower": 0.4, "upper": 0.5}),
            "lower <= estimate <= upper",
        ),
        (one_criterion("ordinal", {"counts": [1, 2]}, **SCORES), "2 numbers for 3 levels"),
        (
            one_criterion("binary", BINARY, prior={"gamma": [1, 1]}),
            r"prior of a binary criterion is \{ beta \}",
        ),
        (one_criterion("binary", BINARY, column="x"), "evidence in one way"),
        (one_criterion("binary", BINARY) | {"arms": ["a", "b", "c"]}, "by_arm lacks 'c'"),
        (one_criterion("binary", BINARY) | {"model": {"covariates": ["age"]}}, "would be ignored"),
        (
            one_criterion("binary", BINARY) | {"model": {"kind": "latent_trait"}},
            'by_arm needs kind = "per_arm"',
        ),
        (
            one_criterion("binary", BINARY, worst=None, best=None, better="lower")
            | {"weights": {"mean": {"x": 1}}},
            "stated weights need stated ranges",
        ),
        (
            one_criterion("time_to_event", {"events": 5, "exposure": 500, "follow_up": 12}, summary="median"),
            "median is not reached.*restricted_mean",
        ),
    ],
)
def test_bad_evidence_is_refused(spec, message):
    with pytest.raises(brjax.InputError, match=message):
        brjax.assess(spec)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [([[1, 2], [2, 1]], "positive semi"), ([[1, 0], [0.5, 1]], "symmetric"), ([[1]], "2 by 2")],
)
def test_bad_covariances_are_refused(covariance, message):
    relative = {"link": "logit", "baseline": BINARY, "mean": {"a": 0, "b": 1}, "covariance": covariance}
    with pytest.raises(brjax.InputError, match=message):
        brjax.assess({"arms": ["a", "b"], "criteria": {"x": criterion("binary", relative=relative)}})
