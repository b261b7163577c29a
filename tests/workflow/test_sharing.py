"""Seven subjects are planted in each of five rare groups, and sought in everything that is shared."""

import base64
import html
import io
import json
import re
import sqlite3
from contextlib import closing
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from unseen.evaluation.results import Evaluation
from unseen.storage import load

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sharing")]

FEW, STEPS = 7, 4
RARE_LABELS = re.compile("thalidomide|Smith|suicide")
CONFIG = {
    "study": "planted",
    "source": "table",
    "data": "visits.csv",
    "columns": {"subject": "id", "time": "month", "state": ["x", "ward"], "action": "drug", "period": 1}
    | {"follow_up_end": "end", "status": "status", "event": "died", "second_record": "pharmacy"}
    | {"competing": ["suicide"], "censored": ["alive"]},
    "eligibility": {"adult": "age >= 18"},
    "policies": [{"name": "always", "action": "aspirin"}, {"name": "never", "action": "none"}],
    "subgroups": ["ward"],
    "estimators": ["corrected", "drl"],
    "error_rates": np.eye(3).tolist(),
    "analyses": [],
    "higher_is_better": False,
    "horizon": STEPS,
    "n_types": 1,
    "n_folds": 2,
    "n_repeats": 1,
}
NUMBERING = r"(?:Table|Figure) \d+|\[\d+\]|<section id=\"(?:target|methods|provenance)\".*?</section>"
"""Where a whole number is no count: captions, citations, the checklist, and the user's own settings."""
TICKS_AND_CHECKS = r"<g id=\"[^\"]*[xy]tick_\d+\">.*?</text>|The \d+ checks"

ESTIMATES = r"<table id=\"table-(?:estimates|contrasts)\".*?</table>|\d+ \(\S+ to \S+\)"
"""A small study's are printed without decimals. Their CSV files have them, and are searched."""


def visits(n: int) -> pd.DataFrame:
    """Of ``n`` adults and seven children. In the small study the deaths are seven too."""
    rng, everyone = np.random.default_rng(n), n + FEW
    deaths = FEW if n == 20 else 75
    end = np.full(everyone, float(STEPS))
    end[:deaths] = 0.5 + np.repeat(range(STEPS), [3, 1, 2, 1] if n == 20 else [3, 30, 2, 40])
    end[deaths : deaths + FEW] = 2.5
    status = np.repeat(["died", "suicide", "alive"], [deaths, FEW, everyone - deaths - FEW])
    people = pd.DataFrame({"id": range(everyone), "end": end, "status": status})
    people["age"] = np.where(people["id"] < n, 50, 12)
    people["ward"] = np.where(people["id"].isin(range(5, 5 + FEW)), "Mrs Smith's", "north")
    people.loc[(people["id"] > 20) & (people["id"] % 2 == 0), "ward"] = "south"
    rows = people.merge(pd.DataFrame({"month": range(STEPS)}), how="cross").query("month < end").copy()
    rows["x"], rows["drug"] = rng.normal(size=len(rows)), rng.choice(["none", "aspirin"], len(rows))
    rows.loc[rows["id"].isin(range(n - FEW, n)) & (rows["month"] != 3), "drug"] = "thalidomide"
    rows["pharmacy"] = rows["drug"].where(rows["id"].isin(range(8, 8 + FEW)))
    return rows


class Planted:
    """A finished study, what it shared, and what a reader must not learn."""

    def __init__(self, study, n):
        study.folder.mkdir()
        (table := visits(n)).to_csv(study.folder / "visits.csv", index=False)
        study.run()
        study.run("--report", "snakemake.html")
        self.study, self.n, adults = study, n, table[table["id"] < n]
        of_rare_groups = [adults["drug"] == "thalidomide", adults["pharmacy"].notna()]
        self.secrets = {FEW, *(int(rows.sum()) for rows in of_rare_groups)}
        self.totals = [n, len(adults)]
        # Otherwise a total and some multiples of ten would give a planted count by chance.
        assert all((total + sign * k) % 10 for total in self.totals for k in self.secrets for sign in (1, -1))
        self.files = dict(self._artifacts()) | dict(self._in_snakemakes_report())
        with closing(sqlite3.connect(study.folder / "results" / "mlflow.db")) as store:
            self.metrics = store.execute("SELECT key, value FROM metrics").fetchall()
            self.texts = store.execute("SELECT key, value FROM tags UNION SELECT key, value FROM params")
            self.texts = self.texts.fetchall()

    def _artifacts(self):
        for folder in (self.study.results / "tracking" / "outbox", self.study.results.parent / "mlartifacts"):
            for path in folder.rglob("*.*"):
                yield str(path.relative_to(self.study.folder)), path.read_text("utf-8")

    def _in_snakemakes_report(self):
        page = (self.study.folder / "snakemake.html").read_text("utf-8")
        embedded = re.findall(r"filename=([\w.]+\.(?:csv|html));base64,([\w+/=]+)", page)
        assert {"estimates.csv", "report.html"} <= {name for name, _ in embedded}
        yield "snakemake", page
        yield from ((f"snakemake/{name}", base64.b64decode(text).decode()) for name, text in embedded)

    def named(self, pattern):
        return {name: text for name, text in self.files.items() if re.search(pattern, name)}

    def tables(self):
        return {name: pd.read_csv(io.StringIO(text)) for name, text in self.named(r"\.csv$").items()}

    def passages(self):
        """Each table, figure, paragraph and note by itself, as a reader sees it."""
        for name, page in self.named(r"\.(html|svg)$").items():
            page = re.sub(rf"<(style|metadata).*?</\1>|{NUMBERING}|{TICKS_AND_CHECKS}", "", page, flags=re.S)
            for part in re.split(r"</(?:table|figure|p|li)>", re.sub(ESTIMATES, "", page, flags=re.S)):
                yield name, html.unescape(re.sub("<[^>]+>", " ", part))
        yield from self.named(r"/(?!target|settings|versions|inputs)\w+\.csv$|description").items()
        for name, text in self.named("receipt.json").items():
            yield name, " ".join(json.loads(text)["labels"].values())
        yield "metrics", " ".join(f"{value:g}" for key, value in self.metrics if "memory" not in key)


@pytest.fixture(scope="module", params=[20, 500])
def planted(request, workspace, tmp_path_factory):
    return Planted(workspace(tmp_path_factory.mktemp("planted") / "study", CONFIG), request.param)


def whole_numbers(text):
    """Not percentages, nor the digits of a name or of a decimal."""
    found = re.findall(r"(?<![\w.−/-])(\d{1,3}(?:,\d{3})+(?![\d,.])|\d+)(?:\.0)?(?![\w%/]|\.\d)", text)
    return {int(number.replace(",", "")) for number in found}


def test_the_exact_counts_and_labels_are_in_the_local_page(planted):
    page = (planted.study.results / "exact_counts.html").read_text("utf-8")
    assert set(RARE_LABELS.findall(page)) >= {"thalidomide", "Smith"}
    assert planted.secrets <= whole_numbers(re.sub(rf"<style.*?</style>|{NUMBERING}|<[^>]+>", " ", page))
    assert not planted.named("exact_counts")


def test_no_rare_label_is_shared(planted):
    everything = planted.files | {"store": str([planted.metrics, planted.texts])}
    assert [name for name, text in everything.items() if RARE_LABELS.search(text)] == []


def test_no_planted_count_is_written_or_is_left_over_from_a_total(planted):
    leaks = []
    for name, text in planted.passages():
        shown = whole_numbers(text)
        large = [number for number in shown if number > 10]  # less is a step or a fold
        parts = {sum(some) for size in (1, 2, 3) for some in combinations(large, size)}
        left_over = {abs(total - part) for total in (*planted.totals, *large) for part in parts}
        if found := planted.secrets & (shown | left_over):
            leaks.append((name, found, " ".join(text.split())[:200]))
    assert leaks == []


def test_no_share_times_a_total_is_a_planted_count(planted):
    figures = {"metrics": np.array([value for _, value in planted.metrics])}
    for name, table in planted.tables().items():
        figures[name] = table.select_dtypes("number").to_numpy(dtype=float).ravel()
    leaks = [
        (name, count, total)
        for name, values in figures.items()
        for total in planted.totals
        for count in ({FEW} if total == planted.n else planted.secrets)  # subjects, or rows
        if np.isclose(values[:, None] * total, [count, total - count], rtol=0, atol=1e-6).any()
    ]
    assert leaks == []


def test_usual_care_counts_no_few_deaths_in_a_table_a_figure_or_a_contrast(planted):
    """Nobody is lost, so its curve times the subjects is the deaths."""
    result = load(Evaluation, planted.study.results / "models" / "evaluation.safetensors")
    by_step = np.diff(result.usual_care_curve["value"] * planted.n, prepend=0)
    assert by_step[0] == pytest.approx(3, abs=0.01)

    curves = [[value] for key, value in planted.metrics if key == "usual care/value"]
    for table in planted.tables().values():
        if {"policy", "step", "value"} <= set(table):
            curves.append(table.loc[table["policy"] == "usual care", "value"])
        if {"versus", "difference"} <= set(table):
            rows = table[table["versus"] == "usual care"].merge(result.estimates, on=["policy", "estimator"])
            curves += [[risk] for risk in rows["value"] - rows["difference"]]
    for svg in planted.named(r"curve\.svg").values():
        dashed = re.search(r'<path d="([^"]+)"[^>]*clip-path[^>]*stroke-dasharray: 4', svg)[1]
        heights = np.array(re.findall(r"[ML] \S+ (\S+)", dashed), dtype=float)
        curves.append((heights[1:] - heights[0]) / (heights[-1] - heights[0]) * by_step.sum() / planted.n)
    deaths = {round(rise * planted.n) for curve in curves for rise in np.diff(curve, prepend=0)}
    assert deaths == (set() if planted.n == 20 else {33, 42, 75})
    assert len(planted.named(r"curve\.svg")) == (0 if planted.n == 20 else 2)
