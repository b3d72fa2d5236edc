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


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that the workers finish together."""
    slow = ("real_trials", "posterior", "package", "cli", "assess", "embedding", "forecast", "fit_pk")
    order = {f"test_{name}.py": k for k, name in enumerate(slow)}
    items.sort(key=lambda item: order.get(item.path.name, len(slow)))


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """An assessment with every outcome type, an effect modifier and missing values; and its folder."""
    folder = tmp_path_factory.mktemp("mixed")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return brjax.assess(mixed_spec(), mixed_trial(), out=folder), folder
