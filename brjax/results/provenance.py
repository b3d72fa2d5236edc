"""What is needed to repeat a run."""

import platform
from typing import Any

import jax
import numpy as np
import numpyro
import scipy

import brjax


def provenance(inputs: dict[str, str], seed: int, **settings: Any) -> dict[str, Any]:
    """`inputs` are SHA-256 digests by name."""
    versions = {library.__name__: library.__version__ for library in (brjax, jax, numpyro, np, scipy)}
    return {
        **settings,
        "input_sha256": inputs,
        "seed": seed,
        "versions": {"python": platform.python_version(), **versions},
        "device": jax.devices()[0].device_kind,
    }
