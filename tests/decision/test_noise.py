import numpy as np
import pytest
from scipy import stats

from brjax.decision.noise import Noise


@pytest.mark.parametrize("draws", [1, 7, 130])
def test_every_point_is_uniform(draws):
    last = np.array([Noise(np.random.default_rng(seed), draws, 3).uniform(2)[-1, -1] for seed in range(300)])
    assert min(stats.kstest(x, "uniform").pvalue for x in (*last.T, last.sum(1) % 1)) > 0.001


def test_pairs_are_evenly_spread_within_a_sequence_and_unrelated_between_two():
    def block_variance(a, b):
        """Of a product's mean in a block, over that of independent points."""
        return (a[..., None] * b[:, :, None]).reshape(20, 500, -1).mean(1).var(0, ddof=1).mean() * 500

    rng = np.random.default_rng(0)
    one, other = Noise(rng, 2000, 5), Noise(rng, 2000, 5)
    first = one.normal(4)
    assert block_variance(first, one.normal(4)) < 0.3
    assert block_variance(first, other.normal(4)) == pytest.approx(1, abs=0.3)
