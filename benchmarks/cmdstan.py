"""The baseline fit: CmdStan from conda-forge, installed on first use with micromamba."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from brjax.latent.structure import Observations
from brjax.outcomes import Continuous
from brjax.results.model import Model

HERE = Path(__file__).parent
PREFIX = Path(os.environ.get("BRJAX_CMDSTAN_PREFIX", HERE / ".cmdstan"))


def build() -> Path | None:
    """The compiled model, or None without micromamba."""
    if not shutil.which("micromamba"):
        return None
    if not PREFIX.exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", "cmdstan"],
            check=True,
            stdout=2,
        )
    program = Path(shutil.copy2(HERE / "latent_trait.stan", PREFIX)).with_suffix("")
    options = ["STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true", "PRECOMPILED_HEADERS=false"]
    subprocess.run(
        ["micromamba", "run", "-p", PREFIX, "make", "-sC", PREFIX / "bin" / "cmdstan", *options, program],
        check=True,
        stdout=2,
    )
    return program


def sample(
    program: Path, model: Model, trial: Observations, seed: int
) -> tuple[float, dict[str, np.ndarray]]:
    """Wall seconds and draws of two parallel chains of 1,000 + 1,000, with criteria in the model's order."""
    gaussian = np.array([isinstance(model.outcomes[name], Continuous) for name in model.criteria])
    order, y = np.argsort(~gaussian, kind="stable"), np.concatenate(trial.y)[:, 0]
    data = {
        "N": y.shape[1],
        "T": len(trial.design),
        "C": gaussian.sum(),
        "B": (~gaussian).sum(),
        "X": trial.design.T,
        "y": y[gaussian],
        "event": (y[~gaussian] > 0).astype(int),
        "pooled": [vars(model.outcomes[name])["pooled"] for name in np.array(model.criteria)[~gaussian]],
        "trait": model.structure.traits[order] + 1,
        "direction": model.structure.direction[order],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.json").write_text(json.dumps(data, default=lambda x: x.tolist()))
        command = [str(program), "sample", "data", "file=data.json", "random", f"seed={seed}"]
        start = time.perf_counter()
        chains = [
            subprocess.Popen(
                [*command, f"id={k}", "output", f"file={k}.csv"],
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for k in (1, 2)
        ]
        statuses = [chain.wait() for chain in chains]
        seconds = time.perf_counter() - start
        if any(statuses):
            raise RuntimeError("CmdStan failed.")
        frames = [pd.read_csv(Path(folder, f"{k}.csv"), comment="#") for k in (1, 2)]
    draws = {
        name: np.stack([frame.filter(regex=rf"^{name}(\.|$)") for frame in frames])
        for name in ("intercept", "slopes", "loading", "rho", "residual_sd")
    }
    back = np.argsort(order)
    # Stan writes an array's first index fastest.
    slopes = draws["slopes"].reshape(2, -1, len(trial.design), len(order))[..., back].swapaxes(2, 3)
    return seconds, draws | {
        "intercept": draws["intercept"][..., back],
        "loading": draws["loading"][..., back],
        "slopes": slopes,
    }
