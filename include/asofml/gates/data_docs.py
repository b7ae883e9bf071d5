"""Great Expectations' Data Docs for a gate, as a page that loads nothing from anywhere."""

import copy
import html
import re
from functools import cache
from typing import Any

from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

# The stock page takes its styles and scripts from CDNs, and its logo's address reports each view.
_REMOTE = re.compile(
    r"<script\b.*?</script>|<link\b[^>]*>|<img\b[^>]*>|@import[^;]*;|url\(['\"]?https?:[^)]*\)", re.DOTALL
)
_HEAD = """<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 60rem; margin: 1rem auto !important }
nav, footer, .modal, .navbar, .col-lg-2, .d-none, .collapse, [data-toggle] { display: none !important }
table { border-collapse: collapse; width: 100% }
td, th { border-bottom: 1px solid #ddd; padding: .3rem .6rem; text-align: left }
.text-success::before { content: "passed "; color: #17692f; font-style: normal }
.text-danger::before { content: "failed "; color: #b3261e; font-style: normal }
</style>"""


def data_docs(validations: list[Any]) -> str:
    whole = copy.copy(validations[0])
    whole.results = [_escaped(result) for validation in validations for result in validation.results]
    whole.meta = dict(whole.meta) | {"run_id": {"run_name": whole.suite_name, "run_time": None}}
    page = _view().render(ValidationResultsPageRenderer().render(whole))
    return _REMOTE.sub("", page).replace("<head>", _HEAD, 1)


@cache
def _view() -> DefaultJinjaPageView:
    return DefaultJinjaPageView()


def _escaped(result: Any) -> Any:
    """The renderer takes a description as HTML and as a $template."""
    result = copy.copy(result)
    config = result.expectation_config = copy.copy(result.expectation_config)
    if config.description:
        config.description = html.escape(config.description).replace("$", "&#36;")
    return result
