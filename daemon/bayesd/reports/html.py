"""The backtest and the inspection, as one HTML page that needs nothing else."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bayesd.reports.terminal import (
    GOALS,
    common_mistakes,
    group_table,
    headlines,
    listing,
    method_note,
    remark,
    tenant_table,
)


def render_report(name: str, model: dict[str, Any], backtest: dict[str, Any] | None = None) -> str:
    """One page with no scripts and nothing to fetch."""
    templates = Environment(
        loader=PackageLoader("bayesd.reports", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    helpers = {
        each.__name__: each
        for each in (common_mistakes, group_table, headlines, listing, method_note, remark, tenant_table)
    }
    return templates.get_template("report.html").render(name=name, model=model, test=backtest, goals=GOALS, **helpers)
