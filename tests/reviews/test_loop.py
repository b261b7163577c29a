"""The whole loop, through the command and the real Snakemake."""

import html
import re
from datetime import datetime

import pandas as pd
import pytest
import yaml
from openpyxl import Workbook

from unseen.benchmarks.workspace import Workspace
from unseen.cli.__main__ import main

pytestmark = pytest.mark.slow


def save_as_a_spreadsheet_would(sheet, path):
    """Under a title, sorted by id, with ids as numbers and dates as dates, over the blank one."""
    page = (book := Workbook()).active
    for row in (["Chart review, first wave"], [], [name.title() for name in sheet]):
        page.append(row)
    for line, subject, time, answer, _ in sheet.sort_values("subject").itertuples(index=False):
        page.append([int(line), int(subject), datetime.fromisoformat(time), f"{answer} ", "seen"])
        page.cell(page.max_row, 4).data_type = "s"
    book.save(path)


def test_a_review_reruns_what_depends_on_it_is_verified_and_names_nobody(new_clinic, capsys):
    clinic, quick = new_clinic, {"n_folds": 2, "n_repeats": 1, "n_types": 1, "analyses": []}
    clinic.table["id"] = "09876" + clinic.table["id"]
    clinic.configure(study="table", **quick)
    study = Workspace(clinic.folder, yaml.safe_load((clinic.folder / "config.yaml").read_text()))
    study.run()
    before = study.receipts()

    clinic.review("--charts", 60)
    sheet = clinic.filled()
    sheet.loc[:5, "answer"] = "not found"
    save_as_a_spreadsheet_would(sheet, path := clinic.reviews / "wave-1" / "sheet.xlsx")
    with pytest.raises(SystemExit, match="1"):
        main(["verify", str(study.results)])
    assert "are not those that the results were made from" in capsys.readouterr().out
    study.run()
    rerun = {own.stage for job, own in study.receipts().items() if own != before.get(job)}
    assert rerun == {"charts", "check", "forecast", "values", "aggregate", "report"}
    main(["verify", str(study.results)])

    found = pd.read_csv(study.results / "contrasts.csv").set_index("estimator").loc["corrected"]
    assert found["verdict"] != "violated" and found["lower"] > 0
    page = html.unescape((study.results / "report.html").read_text("utf-8"))
    words = " ".join(re.sub("<[^>]+>", " ", page).split())
    assert (
        "1 60 withheld withheld 0" in words
        and "Sensitivity Specificity Lowest third" in words
        and "So far" in words
    )
    assert study.receipts()["report"].settings["waves"][0]["unreadable"] is None
    tracked = [clinic.folder / "results" / name for name in ("mlflow.db", "mlartifacts", "table/tracking")]
    files = [
        own for top in (*tracked, study.results / "report") for own in (top, *top.rglob("*")) if own.is_file()
    ]
    assert len(files) > 20 and "98760" not in page
    assert not [own for own in files if re.search(rb"9876000\d\d(?![\da-f])", own.read_bytes())]

    clinic.save(sheet)  # the same answers in another file, and a further wave that is still blank
    clinic.review("--charts", 20)
    assert study.due() == {"report", "track"}
    path.with_name("plan.json").unlink()
    with pytest.raises(SystemExit, match="1"):
        main(["verify", str(study.results)])
    assert "plan.json is missing" in capsys.readouterr().out
