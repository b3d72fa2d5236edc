"""Small, seeded versions of the studies in scripts/."""

import numpy as np
from scipy import stats

from scripts import calibration


def assert_calibrated(ranks):
    summary = calibration.summarised(ranks)
    assert summary["p_uniform"].min() > 0.01 / len(summary)
    assert summary["coverage"].min() >= stats.binom(len(ranks), 0.95).ppf(0.01 / len(summary)) / len(ranks)


def test_the_survival_posterior_is_calibrated():
    ranks, failed = calibration.survival_ranks(120, np.random.default_rng(1))
    assert not failed
    assert_calibrated(ranks)


def test_the_latent_trait_posterior_is_calibrated():
    assert_calibrated(calibration.latent_ranks(16, np.random.default_rng(1))[0])
