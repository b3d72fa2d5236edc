"""The report in a browser, its plots, and tables for spreadsheets and notebooks."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import brjax
from brjax.report.assessment import slider_values
from tests.summaries import demo_spec
from tests.trials import RELEASED, mixed_trial

HOSTILE = "=1+1</script><script>document.title='run'</script> $x_{$"


@pytest.fixture(scope="module")
def assessed(tmp_path_factory):
    spec = json.loads(json.dumps(demo_spec(draws=10_000)).replace('"Fluoxetine"', json.dumps(HOSTILE)))
    spec["criteria"]["nausea"] |= {"label": HOSTILE, "value": {"shape": "emax", "u50": 0.3}}
    folder = tmp_path_factory.mktemp("report")
    return brjax.assess(spec, out=folder), folder


def test_sliders_rerank_as_python_does(assessed, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    result, folder = assessed
    moves = [[70, 10, 0, 20], [5, 5, 90, 0]]
    script = f"""<script>
    const seen = {moves}.map(weights => {{
      document.querySelectorAll("#sliders input").forEach((slider, j) => {{
        slider.value = weights[j];
        slider.dispatchEvent(new Event("input", {{bubbles: true}}));
      }});
      return [...document.querySelectorAll("#sliders td.number")].map(cell => cell.textContent);
    }});
    addEventListener("load", () => document.body.textContent =
      JSON.stringify([seen, document.title, [...document.images].every(image => image.naturalWidth > 0)]));
    </script>"""
    page = (folder / "report.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!data:)|url\(""", page)
    (tmp_path / "page.html").write_text(page.replace("</body>", f"{script}</body>"))
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        *offline,
        f"--user-data-dir={tmp_path}",
    ]
    shown = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "page.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    seen, title, pictured = json.loads(
        html.unescape(re.search(r"<body>(.*?)</body>", shown.stdout, re.DOTALL)[1])
    )
    assert (title, pictured) == (result.fit.spec.title, True)
    for weights, cells in zip(moves, seen, strict=True):
        first = [float(text.rstrip("%")) / 100 for text in cells[::2]]
        same_draws = brjax.smaa(slider_values(result), [[weights]])
        np.testing.assert_allclose(first, same_draws.rank_acceptability[:, 0], atol=8e-4)
        np.testing.assert_allclose(
            list(map(float, cells[3::2])), same_draws.utility_difference[1:], atol=6e-4
        )
        every_draw = brjax.rerank(
            result, {"weights": {"mean": dict(zip(result.fit.criteria, weights, strict=True))}}
        )
        np.testing.assert_allclose(
            first, every_draw.rank_acceptability["rank_1"], atol=4 * np.sqrt(0.25 / 4000)
        )


@pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
def test_every_plot_draws_on_the_callers_axes(assessed):
    latent = brjax.rerank(RELEASED, data=mixed_trial())
    for name in brjax.plots.__all__:
        if name.startswith(("forecast_", "dose_", "fit_pk_")):
            continue  # in tests/fviii
        subject = (
            latent.profiles[0]
            if "profile" in name
            else latent
            if re.match("pat|pre|sur", name)
            else assessed[0]
        )
        options = {"criterion": "survival"} if name in ("predicted_criterion", "survival_check") else {}
        ax = Figure().subplots()
        assert getattr(brjax.plots, name)(subject, ax=ax, **options) is ax
        assert ax.get_legend().get_texts()
        ax.figure.draw_without_rendering()  # would fail if the hostile name were taken for mathematics
    for plot in (brjax.plots.predicted_criterion, brjax.plots.survival_check):
        with pytest.raises(brjax.InputError, match="Did you mean 'survival'"):
            plot(latent, ax=ax, criterion="survivl")
    for arm, one in latent.summary["model_checks"]["survival"]["survival"].items():
        assert np.abs(np.subtract(one["mean"], one["kaplan_meier"])).max() < 0.12, arm
    thirds = [one for one in latent.summary["patients"]["subgroups"] if one["covariate"] == "age"]
    oldest = mixed_trial().nlargest(thirds[2]["n"], "age")["id"]
    expected = latent.patients[latent.patients["id"].isin(oldest)].groupby("arm")["rank_1"].mean()
    assert thirds[2]["first_rank"] == pytest.approx(expected.to_dict())


def test_tables_export_as_text(assessed, tmp_path):
    result, folder = assessed
    brjax.export(result, tmp_path / "tables.xlsx")
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    assert book.sheetnames == list(result.tables)
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n", "b"}
    assert [cell.value for cell in book["rank_acceptability"][3]] == pytest.approx(
        [HOSTILE, *result.rank_acceptability.iloc[1]]
    )
    brjax.export(folder, tmp_path / "tables")
    pairwise = pd.read_csv(tmp_path / "tables" / "pairwise.csv")
    assert pairwise.columns[2] == pairwise["arm"][1] == f"'{HOSTILE}"
    with pytest.raises(brjax.InputError, match="exists"):
        brjax.export(result, tmp_path / "tables.xlsx")
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
