"""The process and the terminal: the compilation cache, progress, printed tables and the exit status."""

import gc
import io
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brjax.errors import ConvergenceWarning, DataWarning, InputError, ModelWarning

if TYPE_CHECKING:
    from brjax.report.text import TextTable
    from brjax.results.assessment import Assessment

BAD_INPUT, NOT_CONVERGED = 2, 3

Folder = Annotated[Path, typer.Option(help="The folder to write into.")]


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None


def tolerate_any_character() -> None:
    """Redirected output on Windows has a code page that lacks most characters, such as ≥."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _configure_process() -> None:
    """The command owns its process. The user's own JAX variables take precedence."""
    from platformdirs import user_cache_path

    gc.set_threshold(20_000)  # imports and tracing make many objects that all stay alive
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("brjax") / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@contextmanager
def running() -> Iterator[Callable[[str, int, int], None]]:
    """Progress on standard error: bars on a terminal, and one line for each stage elsewhere."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    _configure_process()
    console, lock = Console(stderr=True), threading.Lock()
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    tasks: dict[str, TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        with lock:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
                if bars.disable:
                    typer.echo(f"{stage}...", err=True)
            bars.update(tasks[stage], completed=done, total=total)

    with refusing_bad_input(), bars, warnings.catch_warnings():
        for category in (ConvergenceWarning, DataWarning, ModelWarning):
            warnings.simplefilter("ignore", category)  # `finish` prints them
        yield report


def show(result: "Assessment", out: Path) -> None:
    from brjax.io.results import leftovers
    from brjax.report import patient_tables, tables, words

    spec, contents = result.fit.spec, [tables.effects(result, brief=True), tables.ranks(result)]
    contents += [] if result.patients is None else [patient_tables.patients(result)]
    lines = [words.verdict(result), words.against_reference(result), *words.what_would_change_it(result)]
    lines += [words.diagnostics(result), f"Report: {out / 'report.html'}"]
    print_tables(spec.title, spec.note, contents, "\n".join(lines))
    finish(result.warnings + leftovers(result, out), converged=result.converged)


def show_scores(summary: Any, out: Path) -> None:
    from brjax.report.patient_tables import scored

    rows, attrs = summary.loc[summary["by"] == "", "patients"].sum(), summary.attrs
    wrote = (
        f'Wrote {rows:,} rows to {out} (prediction = "{attrs["prediction"]}"), and their summary beside it.'
    )
    print_tables("New patients", None, [scored(summary)], wrote)
    finish(attrs["warnings"], converged=attrs["converged"])


def print_tables(title: str, note: str | None, contents: list["TextTable"], conclusion: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(f"\n{title}", style="bold")
    if note:
        console.print(note, style="dim")
    for content in contents:
        columns = (
            Column(name, justify="right" if k else "left", overflow="fold")
            for k, name in enumerate(content.header)
        )
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in content.rows:
            table.add_row(*row)
        console.print(f"\n{content.title}", style="bold")
        console.print(table)
        console.print(content.note, style="dim")
    console.print(f"\n{conclusion}", soft_wrap=True)


def print_warnings(notes: list[str]) -> None:
    for note in notes:
        typer.echo(f"Warning: {note}", err=True)


def finish(notes: list[str], *, converged: bool) -> None:
    print_warnings(notes)
    if not converged:
        raise typer.Exit(NOT_CONVERGED)
