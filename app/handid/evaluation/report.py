"""A benchmark's figures for people: the rows of its table, and a self-contained HTML page."""

import io
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader

from handid.evaluation.figures import FARS, FPIRS, Figures

Table = list[list[str]]


def percent(value: float | None, interval: list[float] | None = None) -> str:
    if value is None:
        return "too few pairs"
    digits = 2 if value >= 1e-4 or value == 0 else 5
    return f"{100 * value:.{digits}f}%" + (f" ({100 * interval[0]:.2f}–{100 * interval[1]:.2f})" if interval else "")


def methods(figures: Figures) -> list[Figures]:
    return [figures, *figures["others"]]


def _column(one: Figures) -> dict[str, str]:
    intervals = one["confidence_95"]
    column = {"Equal error rate": percent(one["eer"], intervals["eer"])}
    column |= {f"GAR at FAR {far}": percent(one["gar_at_far"][far], intervals["gar_at_far"][far]) for far in FARS}
    column["Rank-1"] = percent(one["rank1"], intervals["rank1"])
    column |= {
        f"FNIR at FPIR {rate}": percent(one["fnir_at_fpir"][rate])
        for rate in FPIRS
        if one["fnir_at_fpir"][rate] is not None
    }
    column["d′"] = "–" if one["d_prime"] is None else f"{one['d_prime']:.2f}"
    column["Failure to enroll"], column["Failure to acquire"] = (
        percent(one["failure_to_enroll"]),
        percent(one["failure_to_acquire"]),
    )
    if service := one["at_service_thresholds"]:
        column["/verify: right people refused"] = percent(service["verify"]["false_reject"])
        column["/verify: strangers accepted"] = percent(service["verify"]["false_accept"])
        column["/identify: enrolled people missed"] = percent(service["identify"]["false_negative"])
        column["/identify: strangers named"] = percent(service["identify"]["false_positive"])
    column["Genuine / impostor pairs"] = f"{one['genuine_pairs']:,} / {one['impostor_pairs']:,}"
    return column | {
        f"Time a probe: {stage}": f"{time:.1f} ms" for stage, time in one["milliseconds_per_probe"].items()
    }


def main_table(figures: Figures) -> Table:
    """A header and then a row for each figure, with a column for each method."""
    columns = [_column(one) for one in methods(figures)]
    labels = dict.fromkeys(label for column in columns for label in column)
    header = ["(95% interval)", *(one["method"] for one in methods(figures))]
    return [header, *([label, *(column.get(label, "–") for column in columns)] for label in labels)]


def region_table(figures: Figures) -> Table:
    rows = [
        [one["method"], name, percent(region["eer"]), percent(region["rank1"])]
        for one in methods(figures)
        for name, region in one["regions"].items()
    ]
    return [["Method", "Region or fusion", "EER", "Rank-1"], *rows] if rows else []


def findings(figures: Figures) -> dict[str, list[str]]:
    """What is wrong with the data set itself, under headings."""
    found = {
        f"Refused by {one['method']}": [f"{item['file']}: {item['detail']}" for item in one["refused"]]
        for one in methods(figures)
    }
    found["Identical files"] = [", ".join(group) for group in figures["identical_files"]]
    found["Likely mislabelled"] = [
        f"{' and '.join(item['identities'])}: {item['reason']}" for item in figures["likely_mislabelled"]
    ]
    return {heading: items for heading, items in found.items() if items}


def _plot(figures: Figures, curve: Callable[[Figures], tuple[Any, Any]], **axes_settings: Any) -> str:
    from matplotlib.figure import Figure  # takes a second to import

    figure, svg = Figure(figsize=(4.4, 3.4), layout="constrained"), io.StringIO()
    axes = figure.subplots()
    for one in methods(figures):
        axes.plot(*curve(one), label=one["method"], drawstyle="steps-post")
    axes.set(**axes_settings)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def as_html(figures: Figures, title: str) -> str:
    def misses(one: Figures) -> tuple[Any, Any]:
        return one["roc"]["far"], [max(1 - gar, 0.5 / one["genuine_pairs"]) for gar in one["roc"]["gar"]]

    far = {"xscale": "log", "xlabel": "False accept rate"}
    plots = [
        _plot(
            figures,
            lambda one: (one["roc"]["far"], one["roc"]["gar"]),
            title="ROC",
            ylabel="Genuine accept rate",
            **far,
        ),
        _plot(
            figures, misses, title="DET", yscale="log", ylabel="False reject rate (none is drawn as half a pair)", **far
        ),
        _plot(
            figures,
            lambda one: (range(1, len(one["cmc"]) + 1), one["cmc"]),
            title="CMC",
            xlabel="Rank",
            ylabel="Identified",
        ),
    ]
    page = Environment(loader=PackageLoader("handid.evaluation", "."), autoescape=True).get_template("report.html")
    tables = [table for table in (main_table(figures), region_table(figures)) if table]
    return page.render(title=title, figures=figures, tables=tables, plots=plots, findings=findings(figures))
