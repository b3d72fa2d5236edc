import gc
import os
import tempfile


def pytest_configure(config):
    """The run's processes share one compilation cache, which starts empty."""
    gc.set_threshold(20_000)  # as in the command: tracing makes many objects that all stay alive
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="brjax-compiled-")
        config.add_cleanup(folder.cleanup)
        os.environ |= {
            "JAX_COMPILATION_CACHE_DIR": folder.name,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
        }


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that the workers finish together."""
    slow = ("real_trials", "posterior", "assess", "package", "cli", "forecast", "calibration", "fit_pk")
    order = {f"test_{name}.py": k for k, name in enumerate(slow)}
    items.sort(key=lambda item: order.get(item.path.name, len(slow)))
