import os
import tempfile
import warnings

import pytest

import brjax
from tests.trials import mixed_spec, mixed_trial


def pytest_configure(config):
    """The run's processes share one compilation cache, which starts empty."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="brjax-compiled-")
        config.add_cleanup(folder.cleanup)
        os.environ |= {
            "JAX_COMPILATION_CACHE_DIR": folder.name,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
        }


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """An assessment with every outcome type, an effect modifier and missing values; and its folder."""
    folder = tmp_path_factory.mktemp("mixed")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return brjax.assess(mixed_spec(), mixed_trial(), out=folder), folder
