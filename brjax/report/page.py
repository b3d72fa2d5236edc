"""The report: one HTML file that needs nothing else."""

import base64
import json
from collections.abc import Callable
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from brjax.report import plots, tables
from brjax.results.assessment import Assessment


def _image(plot: Callable[..., Figure], subject: object) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.svg(partial(plot, subject))).decode()


def render(result: Assessment) -> str:
    environment = Environment(
        loader=PackageLoader("brjax.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        result=result,
        spec=result.fit.spec,
        tables=tables,
        plots=plots,
        image=_image,
        provenance=json.dumps(result.fit.provenance, indent=2, ensure_ascii=False),
    )
