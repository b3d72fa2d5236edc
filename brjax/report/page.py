"""Reports: each one HTML file that needs nothing else."""

import base64
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from brjax.report.figures import Plot, svg


def _image(plot: Callable[..., Figure] | Plot, subject: object, **options: Any) -> str:
    plot = plot.figure if isinstance(plot, Plot) else plot
    return "data:image/svg+xml;base64," + base64.b64encode(svg(partial(plot, subject, **options))).decode()


def render(template: str, *, title: str, provenance: dict[str, Any], **context: Any) -> str:
    """Fill a template that extends base.html."""
    environment = Environment(
        loader=PackageLoader("brjax.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals["image"] = _image
    return environment.get_template(template).render(
        title=title, provenance=json.dumps(provenance, indent=2, ensure_ascii=False), **context
    )
