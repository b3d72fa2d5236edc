"""Run the benchmarks and print their figures as JSON."""

import argparse
import json
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

NAMES = ("commands", "fit", "population", "summaries")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--out", type=Path, help="also write the JSON here")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark {unknown.pop()!r}")
    # In this order: a process that has started JAX holds the GPU, which the first two need for theirs.
    results = {
        name: import_module(f"benchmarks.{name}").run()
        for name in NAMES
        if name in (arguments.names or NAMES)
    }

    import jax

    from brjax.runtime import cores

    libraries = {name: version(name) for name in ("jax", "numpyro", "numpy")}
    machine = {"device": jax.devices()[0].device_kind, "cores": cores(), "python": platform.python_version()}
    text = json.dumps({"machine": machine | libraries, **results}, indent=2, default=float)
    print(text)
    if arguments.out:
        arguments.out.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
