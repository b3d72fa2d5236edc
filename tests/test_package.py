import ast
import subprocess
import sys

import pytest

from tests.trials import TESTS, examples

ROOT = TESTS.parent
LAYERS = [
    "errors",
    "runtime",
    "decision",
    "inference",
    "outcomes",
    "latent",
    "per_arm",
    "fviii",
    "schema",
    "spec",
    "results",
    "examples",
    "io",
    "report",
    "workflows",
    "estimator",
    "plots",
    "cli",
]


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_imports_point_one_way():
    for layer in LAYERS:
        for path in [*ROOT.glob(f"brjax/{layer}.py"), *ROOT.glob(f"brjax/{layer}/**/*.py")]:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("brjax."):
                    assert LAYERS.index(node.module.split(".")[1]) <= LAYERS.index(layer), path


def test_imports_are_lazy_and_leave_jax_alone():
    run(
        "import sys, brjax.cli.main\n"
        "assert not {'jax', 'numpy'} & set(sys.modules)\n"
        "import jax\n"
        "before = dict(jax.config.values)\n"
        "import brjax.latent.fitting, brjax.latent.ranker, brjax.latent.population, brjax.decision.smaa\n"
        "assert not {'pandas', 'pydantic', 'xarray', 'matplotlib'} & set(sys.modules)\n"
        "[getattr(brjax, name) for name in brjax.__all__]\n"
        "assert all(jax.config.values[key] == value for key, value in before.items())\n"
        "assert not jax.live_arrays()"
    )


@pytest.mark.parametrize("page", ["tutorial.md", "per-arm-tutorial.md", "embedding.md", "python.md"])
def test_documented_examples_run(page, tmp_path, monkeypatch):
    code = examples(page, "python")
    assert code
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code), {})
