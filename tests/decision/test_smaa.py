import jax
import jax.numpy as jnp
import numpy as np
import pytest

import brjax
from brjax.decision.pairing import pair
from tests.trials import reference

CASES = {case["id"]: case for case in reference("smaa_exact.json")["cases"]}


@pytest.fixture(autouse=True)
def _strict_ranks():
    with jax.numpy_rank_promotion("raise"):
        yield


def plain_loop(values, weights):
    """Rank shares, utilities and normalised weights of every (draw, weight) pair."""
    shares, utilities, used = [], [], []
    for draw, vectors in zip(values, weights, strict=True):
        for w in vectors:
            utility = draw @ w / w.sum()
            share = np.zeros((len(utility), len(utility)))
            for arm, own in enumerate(utility):
                ahead, tied = (utility > own).sum(), (utility == own).sum()
                share[arm, ahead : ahead + tied] = 1 / tied
            shares.append(share), utilities.append(utility), used.append(w / w.sum())
    return np.array(shares), np.array(utilities), np.array(used)


@pytest.mark.parametrize("name", ["random_60_draws", "dominated"])
@pytest.mark.parametrize("x64", [False, True])
def test_matches_r_smaa(name, x64):
    case, expected = CASES[name], CASES[name]["expected"]
    values = np.array(case["partial_values"])
    with jax.enable_x64(x64):
        ranking = brjax.smaa(values, np.array(case["weights"])[:, None])
        factors = brjax.confidence_factors(values, ranking.central_weights)
    assert ranking.utility.dtype == (np.float64 if x64 else np.float32)
    for ours, theirs in [
        (ranking.rank_acceptability, expected["rank_acceptability"]),
        (ranking.utility, np.mean(expected["utilities"], 0)),
        (ranking.pairwise, expected["pairwise_winning"]),
        (ranking.central_weights, expected["central_weights"]),
        (factors, expected["confidence_factors"]),
    ]:
        np.testing.assert_allclose(ours, np.array(theirs, float), atol=1e-6, rtol=0)


def test_tied_arms_share_the_ranks_that_r_gives_to_each():
    case = CASES["ties"]
    ranking = brjax.smaa(case["partial_values"], np.array(case["weights"])[:, None])
    expected = np.zeros((3, 3))
    for ranks in case["expected"]["ranks"]:
        for arm, rank in enumerate(ranks):
            expected[arm, rank - 1 : rank - 1 + ranks.count(rank)] += 1 / ranks.count(rank) / 4
    np.testing.assert_allclose(ranking.rank_acceptability, expected, atol=1e-6)
    np.testing.assert_allclose(ranking.pairwise, case["expected"]["pairwise_winning"], atol=1e-6)


@pytest.mark.parametrize(
    ("patients", "draws", "repeats", "arms", "criteria"),
    [(70, 47, 3, 4, 5), (1, 7001, 1, 2, 1), (3, 2, 40, 6, 3)],
)
def test_matches_a_plain_loop(patients, draws, repeats, arms, criteria):
    rng = np.random.default_rng(draws)
    # Small integers make ties common and exact.
    values = rng.integers(0, 4, (patients, draws, arms, criteria)) / 4
    weights = rng.multinomial(16, np.ones(criteria) / criteria, (patients, draws, repeats)).astype(float)
    ranking = brjax.smaa(values, weights)
    for i in {0, patients - 1}:
        shares, utility, used = plain_loop(values[i], weights[i])
        gaps = utility - utility[:, :1]
        for ours, plain in [
            (ranking.rank_acceptability, shares.mean(0)),
            (ranking.utility, utility.mean(0)),
            (ranking.utility_difference, gaps.mean(0)),
            (ranking.utility_difference_sd, gaps.std(0)),
            (ranking.pairwise, (utility[:, :, None] > utility[:, None]).mean(0)),
        ]:
            np.testing.assert_allclose(np.asarray(ours)[i], plain, atol=2e-6)
        wins = shares[:, :, 0]
        ever = wins.any(0)
        central = np.asarray(ranking.central_weights)[i]
        np.testing.assert_allclose(central[ever], (wins.T @ used)[ever] / wins.sum(0)[ever, None], atol=1e-5)
        assert np.isnan(central[~ever]).all()


def test_leading_axes_broadcast_and_functions_stand_for_arrays():
    rng = np.random.default_rng(0)
    base, slopes, x = rng.random((30, 3, 2)), rng.random((30, 3, 2)), rng.random(5)
    values, weights = base + x[:, None, None, None] * slopes, rng.random((4, 1, 1, 6, 2))
    grid = np.asarray(brjax.smaa(values, weights).rank_acceptability)
    assert grid.shape == (4, 5, 3, 3)
    np.testing.assert_allclose(
        grid[2, 3], plain_loop(values[3], weights[2, 0].repeat(30, 0))[0].mean(0), atol=1e-6
    )
    lazily = brjax.smaa(lambda own: jnp.asarray(base) + own * jnp.asarray(slopes), weights[2, 0], patients=x)
    np.testing.assert_allclose(lazily.rank_acceptability, grid[2], atol=1e-6)


def test_works_under_jit_vmap_and_grad():
    rng = np.random.default_rng(0)
    values, weights = (
        rng.random((3, 40, 2, 4), np.float32),
        rng.dirichlet(np.ones(4), (40, 1)).astype(np.float32),
    )
    gradient = jax.jit(jax.vmap(jax.grad(lambda v: brjax.smaa(v, weights).utility_difference[1])))(values)
    np.testing.assert_allclose(gradient[1], np.array([-1, 1])[:, None] * weights / 40, atol=1e-7)


def test_a_dominated_arm_never_wins_in_float32_at_confidence_1():
    rng = np.random.default_rng(0)
    mean = np.array([0.15, 0.1, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05, 0.1, 0.05])
    weights = brjax.DirichletSampler.draw(rng, draws=20_000, criteria=10)(mean, 1.0)
    values = rng.random((20_000, 1, 10), np.float32).repeat(2, 1)
    values[:, 1, -1] -= 1e-3  # worse only on the least important criterion
    ranking = brjax.smaa(values, weights)
    assert ranking.utility.dtype == np.float32
    assert np.asarray(ranking.rank_acceptability)[1, 0] == 0


def test_nan_never_wins():
    ranks = brjax.smaa(
        [[[[np.nan, 1], [0, 0], [0.5, 0]]], [[[np.nan, 1]] * 3]], [[[0.5, 0.5]]]
    ).rank_acceptability
    np.testing.assert_array_equal(ranks[0], [[0, 0, 1], [0, 1, 0], [1, 0, 0]])
    assert np.isnan(ranks[1]).all()


def test_a_tiny_spread_survives_a_large_mean():
    values = np.zeros((4000, 2, 1), np.float32)
    values[:, 1, 0] = np.random.default_rng(0).normal(0.9, 1e-4, 4000)
    assert brjax.smaa(values, [[[1.0]]]).utility_difference_sd[1] == pytest.approx(
        values[:, 1].std(dtype=float), rel=1e-3
    )


def test_monte_carlo_error_sees_repeated_draws():
    # 400 independent draws, each repeated ten times in a row as by a slow chain.
    values = np.random.default_rng(0).random((300, 400, 2, 1)).repeat(10, 1)
    errors = np.asarray(brjax.smaa(values, [[[1.0]]]).rank_acceptability_error)[:, 0, 0]
    assert np.mean(errors**2) == pytest.approx(0.25 / 400, rel=4 * np.sqrt(2 / 19 / 300))


@pytest.mark.parametrize(
    ("values", "weights", "message"),
    [
        (np.ones((5, 2, 3)), -np.ones((5, 1, 3)), "non-negative"),
        (np.ones((5, 2, 3)), np.full((5, 1, 3), np.nan), "finite"),
        (np.ones((5, 2, 3)), np.ones((5, 3)), "draw, weight, criterion"),
        (np.ones((5, 2, 3)), np.ones((4, 1, 3)), "do not fit"),
        (np.ones((5, 2, 3)), np.ones((5, 1, 2)), "do not fit"),
        (lambda x: x, np.ones((5, 1, 3)), "patients"),
    ],
)
def test_bad_arrays_are_refused(values, weights, message):
    with pytest.raises(brjax.InputError, match=message):
        brjax.smaa(values, weights)


@pytest.mark.parametrize("posterior", [40, 2000, 3000, 4500, 16_000])
def test_ten_thousand_draws_are_exactly_that(posterior):
    used, repeats = pair(10_000, posterior)
    assert used * repeats == 10_000
    assert used <= posterior
