"""The factor VIII commands."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import brjax
from brjax.cli import terminal
from brjax.cli.terminal import Folder
from brjax.errors import InputError, listing

if TYPE_CHECKING:
    from brjax.results.fviii.forecast import Forecast

app = typer.Typer()

Events = Annotated[Path, typer.Argument(help="Doses, samples and bleeds, in NONMEM's style or as a diary.")]
Model = Annotated[str, typer.Option(help="A shipped model, such as abrantes_2020, or a model file.")]
_CLOCK = "The hazard's trend in time: held at its one-year value, or counted from time 0 as in a trial."


class Clock(StrEnum):
    held = "held"
    trial = "trial"


@app.command()
def forecast(
    events: Events,
    model: Model,
    out: Folder,
    scenario: Annotated[
        list[str] | None, typer.Option(help="pk, bleed, pk_bleed or all; repeatable. By default each.")
    ] = None,
    window: Annotated[int | None, typer.Option(metavar="DAYS", help="Use only so many days' bleeds.")] = None,
    clock: Annotated[Clock, typer.Option(help=_CLOCK)] = Clock.held,
    alert_threshold: Annotated[
        float | None, typer.Option(help="List patients whose forecast stays above this.")
    ] = None,
    alert_days: Annotated[int | None, typer.Option(help="For this many days; by default 7.")] = None,
    seed: int = 0,
) -> None:
    """Forecast each haemophilia A patient's daily chance of a bleed, and evaluate the forecasts."""
    with terminal.running() as progress:
        if alert_threshold is None and alert_days is not None:
            raise InputError("--alert-days needs --alert-threshold.")
        alert = (
            None if alert_threshold is None else (alert_threshold, 7 if alert_days is None else alert_days)
        )
        result = brjax.forecast(
            events,
            model,
            scenarios=scenario,
            window=window,
            clock=clock.value,
            alert=alert,
            seed=seed,
            out=out,
            progress=progress,
        )
    _show(result, out)


def demo(out: Path) -> None:
    with terminal.running() as progress:
        result = brjax.demo("leopold", out=out, progress=progress)
    _show(result, out)


def _show(result: "Forecast", out: Path) -> None:
    from brjax.report.fviii import forecast_tables as tables
    from brjax.report.fviii.pages import forecast_title

    summary = result.summary
    contents = [tables.beside_the_paper(result) if "published" in summary else tables.latest(result)]
    contents += [tables.accuracy(result)] if result.sketches and summary["patients"] > 1 else []
    contents += [tables.alerts(result)] if summary["alert"] else []
    terminal.print_tables(
        forecast_title(result), None, contents, f"{tables.verdict(result)}\nReport: {out / 'report.html'}"
    )
    terminal.finish(result.warnings, converged=not summary["unconverged_days"])


@app.command()
def fit_pk(
    events: Events,
    model: Model,
    out: Folder,
    clock: Annotated[Clock, typer.Option(help=_CLOCK)] = Clock.trial,
    samples: Annotated[int, typer.Option(help="Draws in each of two chains, at first.")] = 1000,
    max_samples: Annotated[int | None, typer.Option(help="And at most; by default 8 times as many.")] = None,
    seed: int = 0,
) -> None:
    """Fit a factor VIII population model to a cohort, with priors centred on --model."""
    with terminal.running() as progress:
        fit = brjax.fit_pk(
            events,
            model,
            clock=clock.value,
            samples=samples,
            max_samples=max_samples,
            seed=seed,
            out=out,
            progress=progress,
        )
    from brjax.report.fviii.fit import parameters, verdict

    conclusion = f"{verdict(fit)}\nModel: {out / 'model.toml'}\nReport: {out / 'report.html'}"
    terminal.print_tables(fit.model["name"], None, [parameters(fit)], conclusion)
    terminal.finish(fit.warnings, converged=fit.converged)


@app.command()
def dose(
    events: Events,
    model: Model,
    out: Folder,
    plan: Annotated[
        Path | None, typer.Option(help="A TOML file of vials, schedules, target, ranges and weights.")
    ] = None,
    patient: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this patient; repeatable.")
    ] = None,
) -> None:
    """Rank each haemophilia A patient's prophylaxis regimens. Research software, not a medical device."""
    with terminal.running() as progress:
        result = brjax.dose(events, model, plan, patients=patient, out=out, progress=progress)
    from brjax.report.fviii import dosing_tables as tables

    first, *others = result.advice.values()
    lines = [] if others else [tables.verdict(first), tables.target(first)]
    if alerted := [name for name, one in result.advice.items() if one.summary["alert"]]:
        lines.append(f"Alert: the forecast has stayed above the threshold for {listing(alerted)}.")
    terminal.print_tables(
        "Prophylaxis regimens",
        "This is research software, not a medical device.",
        [tables.overview(result, 20) if others else tables.regimens(first)],
        "\n".join([*lines, f"Report: {out / 'report.html'}"]),
    )
    terminal.finish(result.warnings, converged=result.converged)
