"""Small, seeded versions of the studies in scripts/."""

import numpy as np
from scipy import stats

from scripts import calibration, choice_study, latent_calibration


def assert_calibrated(ranks):
    summary = calibration.summarised(ranks)
    assert summary["p_uniform"].min() > 0.01 / len(summary)
    assert summary["coverage"].min() >= stats.binom(len(ranks), 0.95).ppf(0.01 / len(summary)) / len(ranks)


def test_the_survival_posterior_is_calibrated():
    ranks, failed = calibration.survival_ranks(120, np.random.default_rng(1))
    assert not failed
    assert_calibrated(ranks)


def test_the_latent_trait_posterior_is_calibrated():
    assert_calibrated(latent_calibration.ranks(latent_calibration.ALL_TYPES, 10, np.random.default_rng(1))[0])


def test_per_arm_intervals_of_utility_cover_with_correlated_outcomes():
    coverage = choice_study.per_arm_coverage(120, 150, np.random.default_rng(1), dropout=False)
    assert coverage["per-arm, independent"] < stats.binom(150, 0.95).ppf(0.005) / 150 <= coverage["per-arm"]
