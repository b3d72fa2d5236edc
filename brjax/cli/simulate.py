"""The `simulate` command."""

import shlex
from typing import Annotated

import typer

import brjax
from brjax.cli import terminal

app = typer.Typer()


@app.command()
def simulate(
    name: Annotated[str, typer.Argument(help="Which trial to imitate: creatine or leopold.")],
    out: terminal.Folder,
    patients: Annotated[int | None, typer.Option(help="How many patients; by default the paper's.")] = None,
    seed: int = 0,
) -> None:
    """Write a simulated trial with its spec or model and its true parameters."""
    with terminal.running():
        made = brjax.simulate(name, out=out, patients=patients, seed=seed)
    if name == "leopold":
        count = made.events["ID"].nunique()
        events, folder = (shlex.quote(path.as_posix()) for path in (out / "events.csv", out))
        advice = f"Try: brjax forecast {events} --model abrantes_2020 --clock trial --out {folder}"
    else:
        count, advice = len(made.trial), f"Its spec for brjax assess is {out / 'spec.toml'}."
    typer.echo(f"Wrote {count:,} simulated patients to {out}. {advice}")
