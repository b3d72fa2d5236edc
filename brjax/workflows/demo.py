"""The bundled examples, from their data to their report."""

from os import PathLike
from pathlib import Path
from typing import Any

from brjax.errors import InputError, suggest
from brjax.examples import DEMOS, cdisc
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
        spec, terms, notice = (
            (cdisc.FOLDER / f).read_text(encoding="utf-8") for f in ("spec.toml", "TERMS.md", "NOTICE")
        )
        files = {
            "trial.csv": output.csv(cdisc.patient_table()),
            "TERMS.md": output.text(terms),
            "NOTICE": output.text(notice),
        }
        output.publish_example(folder, spec, files)
    elif name == "creatine":
        simulate(name, out=folder)
    elif name in DEMOS:
        output.publish_example(folder, (cdisc.FOLDER.parent / f"{name}.toml").read_text(encoding="utf-8"), {})
    else:
        raise InputError(f"There is no demo {name!r}. {suggest(name, DEMOS)}")
    return assess(folder / "spec.toml", out=folder, progress=progress)
