"""The `simulate` command."""

from typing import Annotated

import typer

import brjax
from brjax.cli import terminal

app = typer.Typer()


@app.command()
def simulate(
    name: Annotated[str, typer.Argument(help="Which trial to imitate: creatine.")],
    out: terminal.Folder,
    patients: Annotated[int, typer.Option(help="How many patients.")] = 1652,
    seed: int = 0,
) -> None:
    """Write a simulated trial with its spec and true parameters."""
    with terminal.refusing_bad_input():
        brjax.simulate(name, out=out, patients=patients, seed=seed)
    typer.echo(
        f"Wrote {patients:,} simulated patients to {out}. Its spec for brjax assess is {out / 'spec.toml'}."
    )
