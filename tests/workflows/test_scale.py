"""Scoring a part at a time: subgroups, crashes, changed inputs, several devices and a cluster."""

import dataclasses
import os
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest

import brjax
from brjax.io.parts import parts_of
from brjax.workflows import score as scoring
from brjax.workflows import workers
from tests.trials import RELEASED, mixed_trial
from tests.workflows.test_assess import assert_same_rows

pytestmark = pytest.mark.filterwarnings("ignore::brjax.errors.ConvergenceWarning")
TABLE = mixed_trial(2100, seed=3)


@pytest.fixture(scope="module")
def fit():
    return brjax.load(RELEASED)


@pytest.fixture(scope="module")
def whole(fit):
    return brjax.score(fit, TABLE, by="site")


@pytest.fixture
def ranked(monkeypatch, whole):
    """Parts of 300 rows; and the first id of each that was ranked in this process."""
    seen, rank = [], workers.rank_patients
    monkeypatch.setattr(scoring, "PART_ROWS", 300)
    monkeypatch.setattr(
        workers,
        "rank_patients",
        lambda f, part, *a, **k: (seen.append(part.ids[0]), rank(f, part, *a, **k))[1],
    )
    return seen


def python(code, **options):
    start = (
        "import brjax, os\nfrom brjax.workflows import score\nscore.PART_ROWS = 300\nfit = "
        f"brjax.load({str(RELEASED)!r})\n"
    )
    return subprocess.run(
        [sys.executable, "-W", "ignore", "-c", start + code], capture_output=True, text=True, **options
    )


def test_parts_and_formats_change_nothing(fit, whole, ranked, tmp_path):
    TABLE.to_csv(tmp_path / "new.csv.gz", index=False)
    TABLE.assign(part=TABLE.index // 500).to_parquet(tmp_path / "new", partition_cols=["part"])
    for source in (tmp_path / "new.csv.gz", tmp_path / "new", pl.from_pandas(TABLE)):
        summary = brjax.score(fit, source, out=tmp_path / "out.parquet", by="site", summary_only=True)
        rows = pd.read_parquet(tmp_path / "out.parquet")
        pd.testing.assert_frame_equal(rows, whole)
        assert rows.attrs["warnings"] == whole.attrs["warnings"]
        pd.testing.assert_frame_equal(summary, pd.DataFrame(whole.attrs["summary"]))
    assert len(ranked) == 3 * 7
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out.parquet", "out.parquet.summary.csv"]
    with pytest.raises(brjax.InputError, match="within the folder of patients"):
        brjax.score(fit, tmp_path / "new", out=tmp_path / "new" / "out.parquet")


def test_summaries_are_the_rows_means_with_honest_errors(fit, whole):
    summary = pd.DataFrame(whole.attrs["summary"]).set_index(["by", "level", "arm"])
    rows = whole.merge(TABLE[["id", "site"]].fillna(""))
    columns = ["utility", "utility_difference", "rank_1", "rank_3"]
    expected = rows.groupby(["site", "arm"])[columns].mean()
    np.testing.assert_allclose(summary.loc["site"].loc[expected.index, columns], expected)
    assert summary.loc["site", "best_for"].sum() == summary.loc[("", ""), "patients"].iloc[0] == len(TABLE)
    # With one patient to a group, the error is that patient's own.
    alone = brjax.score(fit, TABLE[:3], by="id", summary_only=True).query("by == 'id'")
    for column in ("monte_carlo_error", "utility_difference_error"):
        np.testing.assert_allclose(alone[column], whole[column][:9], atol=1e-6)
    with pytest.raises(brjax.InputError, match="over 1,000 subgroups"):
        brjax.score(fit, TABLE, by="id")


def test_a_bad_row_is_named_and_the_finished_work_is_kept(fit, whole, ranked, tmp_path):
    source, out = tmp_path / "new.csv", tmp_path / "out.parquet"
    TABLE.assign(site=TABLE["site"].mask(TABLE.index == 1900, "moon")).to_csv(source, index=False)
    with pytest.raises(brjax.InputError, match="row 1902: 'moon'"):
        brjax.score(fit, source, out=out)
    assert not out.exists()
    assert len(ranked) == 6
    # Mended, with another row changed meanwhile, and one finished part damaged.
    changed = TABLE.assign(age=TABLE["age"].mask(TABLE.index == 400, 99.0))
    changed.to_csv(source, index=False)
    last = max((tmp_path / "out.parquet.partial").glob("*.part"), key=lambda path: path.stat().st_mtime_ns)
    last.write_bytes(last.read_bytes()[:5000] + bytes(8) + last.read_bytes()[5008:])
    rows = brjax.score(fit, source, out=out)
    assert ranked[6:] == ["0300", "1500", "1800"]
    pd.testing.assert_frame_equal(rows, brjax.score(fit, changed))


def test_another_fit_reuses_nothing(fit, ranked, tmp_path):
    twice = pd.concat([TABLE[:700], TABLE[5:6]])
    for one in (fit, dataclasses.replace(fit, ranges=fit.ranges * 1.01)):
        with pytest.raises(brjax.InputError, match=r"duplicate ids \(row 6: '0005', row 701: '0005'\)"):
            brjax.score(one, twice, out=tmp_path / "out.csv")
    assert len(ranked) == 6
    assert not (tmp_path / "out.csv").exists()


def test_a_file_that_changes_while_it_is_read_is_noticed(fit, ranked, tmp_path):
    TABLE.to_csv(source := tmp_path / "new.csv", index=False)
    with pytest.raises(brjax.InputError, match="changed while it was being read"):
        brjax.score(fit, source, progress=lambda *_: os.utime(source, (1, 1)))


def test_one_run_at_a_time(fit, tmp_path):
    with parts_of(tmp_path / "out.csv"), pytest.raises(brjax.InputError, match="Another run"):
        brjax.score(fit, TABLE, out=tmp_path / "out.csv")


def test_killed_then_out_of_disk_then_finished(fit, ranked, tmp_path):
    TABLE.to_parquet(tmp_path / "new.parquet")
    brjax.score(fit, tmp_path / "new.parquet", out=tmp_path / "unbroken.csv")
    (out := tmp_path / "out.csv").write_text("earlier")
    kill = "lambda stage, done, total: done > 1400 and os.kill(os.getpid(), 9)"
    assert (
        python(f"brjax.score(fit, 'new.parquet', out='out.csv', progress={kill})", cwd=tmp_path).returncode
        == -9
    )
    kept = len(list((tmp_path / "out.csv.partial").glob("*.part")))
    assert 3 <= kept < 7
    # Room for a part, but not for the whole output.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(brjax.InputError, match="a rerun goes on"):
            brjax.score(fit, tmp_path / "new.parquet", out=out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert out.read_text() == "earlier"
    brjax.score(fit, tmp_path / "new.parquet", out=out)
    assert len(ranked) == 7 + 7 - kept
    for suffix in ("", ".summary.csv"):
        assert (tmp_path / f"out.csv{suffix}").read_bytes() == (
            tmp_path / f"unbroken.csv{suffix}"
        ).read_bytes()
    assert not (tmp_path / "out.csv.partial").exists()


def test_several_devices_give_the_same_rows(fit, whole, tmp_path):
    own = TABLE[:900].assign(confidence=np.arange(1, 901))
    own.to_parquet(tmp_path / "own.parquet")
    code = """
import jax, numpy as np
from jax.sharding import PartitionSpec
from brjax.workflows import ranking
assert ranking.mesh().size == 3
score.PART_ROWS = 1000
brjax.score(fit, 'own.parquet', out='own.csv', condition_on_outcomes=True)
scorer, x = fit.scorer(), brjax.covariates(fit, 'own.parquet')
split = PartitionSpec('patient')
spread = jax.shard_map(scorer, mesh=ranking.mesh(), in_specs=split, out_specs=split)
ranks = jax.jit(spread)(x).rank_acceptability
assert len(ranks.sharding.device_set) == 3
np.save('ranks.npy', ranks)
"""
    done = python(code, cwd=tmp_path, env=os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0, done.stderr
    assert_same_rows(
        pd.read_csv(tmp_path / "own.csv"), brjax.score(fit, own, condition_on_outcomes=True), draws=400
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "ranks.npy")[..., 0].ravel(), whole["rank_1"][:2700], atol=1.01 / 400
    )


def test_a_cluster_that_loses_a_worker_gives_the_same_rows(fit, whole, ranked, tmp_path):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, local_directory=tmp_path, memory_limit=None) as cluster,
        Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(stage, done, total):
            if done >= 300 and victims:
                os.kill(victims.pop(), 9)
                time.sleep(0.2)

        address = cluster.scheduler_address
        rows = brjax.score(
            fit, TABLE, out=tmp_path / "out.csv", by="site", scheduler=address, progress=kill_one
        )
    assert not victims
    assert not ranked
    pd.testing.assert_frame_equal(rows, whole)
