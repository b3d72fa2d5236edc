import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from brjax.cli.main import app
from brjax.examples import DEMOS
from tests.trials import mixed_trial


@pytest.fixture
def brjax(tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "brjax", *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def test_demo_then_score(brjax, tmp_path):
    done = brjax("demo")
    assert done.returncode == 0
    assert all(
        text in done.stdout
        for text in ("Effects", "Rank acceptabilities", "Xanomeline High Dose", "Syncope", "Converged")
    )
    assert "Sampling" in done.stderr
    assert len(pd.read_csv(tmp_path / "brjax-demo" / "patients.csv")) == 3 * 254
    assert brjax("score", "brjax-demo/fit.nc", "brjax-demo/adsl.parquet", "--out", "new.csv").returncode == 0
    assert list(pd.read_csv(tmp_path / "new.csv")) == list(
        pd.read_csv(tmp_path / "brjax-demo" / "patients.csv")
    )


def test_status_3_when_the_posterior_fails_its_check(brjax, tmp_path):
    assert brjax("simulate", "creatine", "--out", ".").returncode == 0
    spec = tmp_path / "spec.toml"
    spec.write_text(
        spec.read_text().replace("[model]", "[model]\nsamples = 20\nmax_samples = 40\nsampler = 'laplace'")
    )
    done = brjax("assess", "spec.toml", "--out", "out")
    assert done.returncode == 3
    assert "did not converge" in done.stderr
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["converged"] is False
    assert "APPROXIMATION that FAILED" in done.stdout
    assert "Do not rely on any number" in (tmp_path / "out" / "report.html").read_text()
    assert brjax("score", "out/fit.nc", "new_patients.csv", "--out", "new.csv").returncode == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["assess", "absent.toml"], "absent.toml cannot be read"),
        (["assess", "junk"], "not valid TOML"),
        (["score", "junk", "junk"], "damaged"),
        (["demo", "cdsic"], "Did you mean 'cdisc'?"),
        (["simulate", "creatine", "--patients", "0"], "patients"),
    ],
)
def test_status_2_on_bad_input(brjax, tmp_path, arguments, message):
    (tmp_path / "junk").write_text("this is not it")
    done = brjax(*arguments, "--out", "out.csv")
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out.csv").exists()


def test_demos_are_listed(brjax):
    assert [line.split()[0] for line in brjax("demo", "--list").stdout.splitlines()] == list(DEMOS)


def test_init_check_assess_rerank_and_export(brjax, tmp_path):
    mixed_trial(90).drop(columns=["months", "died"]).to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "spec.toml").write_text(brjax("init", "trial.csv").stdout)
    assert "usable" in brjax("assess", "spec.toml", "--check").stdout
    assert "DRAFT" in brjax("assess", "spec.toml", "--out", "first").stdout
    (tmp_path / "new.toml").write_text('aggregation = "product"')
    assert brjax("rerank", "first/fit.nc", "new.toml", "--out", "second").returncode == 0
    assert brjax("export", "second", "--out", "tables").returncode == 0
    assert list(pd.read_csv(tmp_path / "tables" / "utility.csv")["arm"]) == ["control", "high", "low"]


def in_process(*arguments):
    """As on Windows, where redirected output has an encoding that lacks most characters."""
    done = CliRunner(charset="cp1252").invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0
    return done


def test_redirected_output_takes_any_name_and_leftovers_are_named(tmp_path):
    table = pd.DataFrame({"arm": ["placebo", "≥ 5 µg"] * 10, "response": [0, 1, 1, 1] * 5})
    table.to_csv(tmp_path / "trial.csv", index=False)
    draft = in_process("init", tmp_path / "trial.csv").stdout_bytes
    assert "≥ 5 µg" in draft.decode()
    (tmp_path / "spec.toml").write_bytes(draft)
    (tmp_path / "patients.csv").write_text("id,arm,utility,utility_difference\n")
    done = in_process("assess", tmp_path / "spec.toml", "--out", tmp_path)
    assert "5 µg" in done.stdout
    assert "patients.csv is from an earlier run" in done.stderr
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"converged": False}))
    assert "did not converge" in in_process("export", tmp_path, "--out", tmp_path / "tables").stderr


def test_a_suggested_command_can_be_pasted(tmp_path):
    out = tmp_path / "my trial; 2"
    words = shlex.split(
        in_process("simulate", "leopold", "--patients", 2, "--out", out).stdout.split("Try:")[1]
    )
    assert (words[2], words[-1]) == (str(out / "events.csv"), str(out))
