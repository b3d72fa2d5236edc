import warnings

import pytest

import brjax
from tests.trials import mixed_spec, mixed_trial


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """An assessment with every outcome type, an effect modifier and missing values; and its folder."""
    folder = tmp_path_factory.mktemp("mixed")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return brjax.assess(mixed_spec(), mixed_trial(), out=folder), folder
