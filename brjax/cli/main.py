"""The `brjax` command. Heavy libraries load only once a command runs."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import brjax
from brjax.cli import fviii, simulate, terminal
from brjax.cli.terminal import Folder
from brjax.examples import DEMOS

app = typer.Typer(
    help=(
        "Bayesian drug benefit-risk assessment. "
        "Exit status: 0 done, 2 bad input, 3 the sampler did not converge."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    terminal.tolerate_any_character()
    if version:
        typer.echo(f"brjax {brjax.__version__}")
        raise typer.Exit


@app.command()
def demo(
    name: Annotated[str, typer.Argument(help="Which example to run.")] = "cdisc",
    out: Folder = Path("brjax-demo"),
    list_demos: Annotated[bool, typer.Option("--list", help="Name the examples.")] = False,
) -> None:
    """Assess a bundled example, from its data to its report."""
    if list_demos:
        typer.echo("\n".join(f"{key:17}{text}" for key, text in DEMOS.items()))
        return
    if name == "leopold":
        fviii.demo(out)
        return
    with terminal.running() as progress:
        result = brjax.demo(name, out=out, progress=progress)
    terminal.show(result, out)


@app.command()
def init(
    data: Annotated[Path, typer.Argument(help="A table with one row for each patient.")],
    arm: Annotated[str | None, typer.Option(help="The column of arms, if its name is unusual.")] = None,
) -> None:
    """Print a draft spec for a table."""
    with terminal.refusing_bad_input():
        typer.echo(brjax.init(data, arm=arm).encode(), nl=False)  # TOML is UTF-8, whatever the locale


@app.command()
def assess(
    spec: Annotated[Path, typer.Argument(help="The assessment's TOML file, or an ADDIS workspace.")],
    out: Annotated[Path | None, typer.Option(help="The folder to write into.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="List all faults of spec and data; fit nothing.")
    ] = False,
) -> None:
    """Rank the arms for the population and, with a latent trait model, for each patient."""
    if check:
        with terminal.refusing_bad_input():
            notes = brjax.check(spec)
        typer.echo("The spec and its data are usable.")
        terminal.print_warnings(notes)
    elif out is None:
        raise typer.BadParameter("give a folder to write into, or use --check.", param_hint="--out")
    else:
        with terminal.running() as progress:
            result = brjax.assess(spec, out=out, progress=progress)
        terminal.show(result, out)


@app.command()
def rerank(
    fit: Annotated[Path, typer.Argument(help="The fit.nc that assess wrote.")],
    preferences: Annotated[
        Path, typer.Argument(help="A TOML file of the keys to change, or the edited spec.")
    ],
    out: Folder,
    data: Annotated[Path | None, typer.Option(help="The trial's table, for patient-level results.")] = None,
) -> None:
    """Rank the arms of a stored fit under other preferences, without fitting again."""
    with terminal.running() as progress:
        result = brjax.rerank(fit, preferences, data, out=out, progress=progress)
    terminal.show(result, out)


@app.command()
def export(
    results: Annotated[Path, typer.Argument(help="The folder that assess wrote.")],
    out: Annotated[Path, typer.Option(help="An .xlsx file, or a folder for CSV files.")],
) -> None:
    """Write an assessment's tables for a spreadsheet."""
    with terminal.refusing_bad_input(), warnings.catch_warnings(record=True) as caught:
        brjax.export(results, out)
    typer.echo(f"Wrote the tables to {out}.")
    terminal.print_warnings([str(one.message) for one in caught])


@app.command()
def score(
    fit: Annotated[Path, typer.Argument(help="The fit.nc that assess wrote.")],
    patients: Annotated[Path, typer.Argument(help="A table of new patients, or a folder of Parquet files.")],
    out: Annotated[Path, typer.Option(help="The .csv or .parquet file to write.")],
    condition_on_outcomes: Annotated[
        bool, typer.Option("--condition-on-outcomes", help="Also use the patients' own arms and outcomes.")
    ] = False,
    by: Annotated[
        list[str] | None, typer.Option(help="A column whose subgroups to summarise. Repeatable.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Rank the arms for new patients, from a stored fit. A run that breaks off goes on where it was."""
    with terminal.running() as progress:
        summary = brjax.score(
            fit,
            patients,
            out=out,
            condition_on_outcomes=condition_on_outcomes,
            by=by or (),
            summary_only=True,
            scheduler=scheduler,
            progress=progress,
        )
    terminal.show_scores(summary, out)


app.add_typer(fviii.app)
app.add_typer(simulate.app)
