"""The HTML pages of reports."""

import base64
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("keras_cnnfam", "tasks")
    # Escaped, so that users' text can only ever be text.
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["base64"] = lambda contents: base64.b64encode(contents).decode()
    return pages.get_template(template).render(values)
