"""The bundled examples, from their data to their report."""

import shutil
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from brjax.errors import InputError, suggest
from brjax.examples import DEMOS, FOLDER
from brjax.io import output
from brjax.runtime import Progress, silent
from brjax.workflows.assess import assess
from brjax.workflows.simulate import simulate


def demo(name: str = "cdisc", *, out: str | PathLike[str] = "brjax-demo", progress: Progress = silent) -> Any:
    """Write an example's spec and data into `out`, assess it, and write the results beside them."""
    folder = Path(out)
    if name == "leopold":
        from brjax.workflows import leopold

        return leopold.demo(folder, progress)
    if name == "cdisc":
        files = {
            path.name: partial(shutil.copyfile, path) for path in (FOLDER / name).iterdir() if path.is_file()
        }
        del files["spec.toml"]
        output.publish_example(folder, (FOLDER / name / "spec.toml").read_text(encoding="utf-8"), dict(files))
    elif name == "creatine":
        simulate(name, out=folder)
    elif name in DEMOS:
        output.publish_example(folder, (FOLDER / f"{name}.toml").read_text(encoding="utf-8"), {})
    else:
        raise InputError(f"There is no demo {name!r}. {suggest(name, DEMOS)}")
    return assess(folder / "spec.toml", out=folder, progress=progress)
