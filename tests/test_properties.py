"""Seeded property tests of the invariants, and fuzzing of the readers."""

import copy
import json
import tomllib
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import brjax
from brjax.io.tables import Table
from brjax.results.plain import strict
from tests.per_arm.test_references import workspace
from tests.summaries import demo_spec
from tests.trials import CDISC, mixed_trial

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
# Eighths make ties and zeros common, and exact.
VALUES = arrays(float, (12, 4, 3), elements=st.integers(0, 8).map(lambda k: k / 8))
WEIGHTS = arrays(float, (12, 1, 3), elements=st.integers(0, 4).map(float)).map(
    lambda w: w + (w.sum(-1, keepdims=True) == 0)
)


@pytest.mark.parametrize("aggregation", ["additive", "product", "scale_loss"])
@seeded
@given(VALUES, WEIGHTS, st.permutations(range(4)))
def test_acceptabilities_sum_to_1_and_follow_the_arms_labels(aggregation, values, weights, order):
    ranks = np.asarray(brjax.smaa(values, weights, aggregation=aggregation).rank_acceptability)
    np.testing.assert_allclose([ranks.sum(0), ranks.sum(1)], 1, atol=1e-6)
    if aggregation == "additive":  # the others' ties are level only up to rounding
        np.testing.assert_allclose(
            brjax.smaa(values[:, order], weights).rank_acceptability, ranks[order], atol=1e-6
        )


@seeded
@given(VALUES, WEIGHTS, st.permutations(range(3)))
def test_results_follow_the_criterias_labels(values, weights, order):
    ranking, other = brjax.smaa(values, weights), brjax.smaa(values[..., order], weights[..., order])
    np.testing.assert_allclose(other.rank_acceptability, ranking.rank_acceptability, atol=1e-6)
    np.testing.assert_allclose(
        other.central_weights, np.asarray(ranking.central_weights)[:, order], atol=1e-6
    )


@pytest.mark.parametrize("aggregation", ["additive", "product", "scale_loss"])
@seeded
@given(VALUES, WEIGHTS, st.integers(0, 2))
def test_a_dominated_arm_never_wins(aggregation, values, weights, criterion):
    values, weights = 0.1 + 0.9 * values, weights + 1e-9
    values[:, 1] = values[:, 2] - 0.01 * np.eye(3)[criterion]
    assert brjax.smaa(values, weights, aggregation=aggregation).rank_acceptability[1, 0] == 0


def test_reordering_a_spec_permutes_its_evidence():
    spec = demo_spec(
        draws=10_000, weights={"mean": {"response": 4, "nausea": 2, "insomnia": 1, "anxiety": 1}}
    )
    other = spec | {"arms": spec["arms"][::-1], "criteria": dict(reversed(spec["criteria"].items()))}
    first, second = (brjax.assess(one).rank_acceptability for one in (spec, other))
    np.testing.assert_allclose(second[::-1], first, atol=1e-12)


JUNK = st.recursive(
    st.sampled_from(
        [
            None,
            True,
            0,
            1,
            -1,
            2,
            0.5,
            -0.0,
            1e-300,
            1e300,
            10**30,
            np.inf,
            np.nan,
            "",
            "a",
            "1/0",
            "response",
        ]
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "n", "type", "mean"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@st.composite
def damaged(draw, document):
    document = copy.deepcopy(document)
    *parents, key = draw(st.sampled_from(list(places(document))))
    node = document
    for parent in parents:
        node = node[parent]
    if draw(st.integers(0, 4)):
        node[key] = draw(JUNK)
    else:
        del node[key]
    return document


def rich_spec():
    spec = demo_spec("lung", draws=100, margin=0.1)
    spec["criteria"]["survival"]["value"] = {"shape": "logistic", "u50": 0.5, "delta": 0.1}
    spec["criteria"]["response"]["value"] = {"shape": "piecewise", "points": [[0.5, 0.7]]}
    first, second = spec["arms"]
    relative = {
        "link": "logit",
        "baseline": {"events": 3, "n": 9},
        "mean": {second: 0.1},
        "covariance": [[0.1]],
    }
    spec["criteria"]["adverse_events"] |= {"by_arm": None, "relative": relative, "prior": {"beta": [1, 1]}}
    spec["criteria"]["response"]["by_arm"][first] = {"counts": [1, 2, 3, 4], "missing": 1}
    ratio = {"of": "survival", "to": "response", "between": [1, 3]}
    other = {"ratios": [ratio], "bounds": {"survival": [0.1, 0.9]}, "order": [["response", "adverse_events"]]}
    return [spec, spec | {"weights": other}]


def assert_answers_or_explains(work):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = work()
        except brjax.InputError as error:
            assert str(error)  # noqa: PT017
            return
    if isinstance(result, brjax.Assessment):
        assert strict(result.summary) == json.loads(json.dumps(result.summary, allow_nan=False))
        np.testing.assert_allclose(result.rank_acceptability.sum(axis=1), 1, atol=1e-9)


@settings(seeded, max_examples=400)
@given(st.one_of(map(damaged, rich_spec())))
def test_a_damaged_spec_is_assessed_or_explained(spec):
    assert_answers_or_explains(lambda: brjax.check(spec))
    assert_answers_or_explains(lambda: brjax.assess(spec))


@settings(seeded, max_examples=100)
@given(damaged(tomllib.loads((CDISC / "spec.toml").read_text())))
def test_a_damaged_adam_spec_is_checked_or_explained(spec):
    assert_answers_or_explains(lambda: brjax.check(spec, {path.name: path for path in CDISC.iterdir()}))


@settings(seeded, max_examples=300)
@given(document=damaged(workspace()))
def test_a_damaged_workspace_is_checked_or_explained(document, tmp_path):
    (tmp_path / "workspace.json").write_text(json.dumps(document))
    assert_answers_or_explains(lambda: brjax.check(tmp_path / "workspace.json"))


CSV = mixed_trial(8).round(2).to_csv(index=False).encode()


@settings(seeded, max_examples=300)
@given(
    at=st.integers(CSV.index(b"\n") + 1, len(CSV) - 1),
    piece=st.sampled_from([b"", b",", b";", b'"', b"\n", b"\0", b"\xff", b" ", b"-"]),
)
def test_one_damaged_byte_is_explained_or_changes_one_row(at, piece, tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV[:at] + piece + CSV[at + 1 :])

    def read():
        table = Table(tmp_path / "a.csv", expected=["id", "years"], numeric=["years"])
        table.require(["id", "years"])
        years = table.numbers("years")
        table.check()
        assert len(years) == 8
        assert (years != mixed_trial(8)["years"].round(2)).sum() <= 1

    assert_answers_or_explains(read)
