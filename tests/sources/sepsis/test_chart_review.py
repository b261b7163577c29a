"""A review of the sepsis study, whose sheet names stays and windows."""

import numpy as np
import pandas as pd
import pytest
import yaml

from unseen.cli.__main__ import main
from unseen.config import read_config
from unseen.reviews.folder import Reviews
from unseen.reviews.periods import Periods
from unseen.sources.sepsis.surrogate import build_transitions, dose_level
from unseen.storage import write_table
from unseen.tracking.receipts import Receipt


@pytest.mark.parametrize("outcome", ["sofa", "death_in_hospital"])
def test_answers_from_the_finished_chart_give_its_actions(demo3, tmp_path, outcome):
    given = {"source": "mimic3", "data": "unused", "surrogate": {"mode": "flip", "outcome": outcome}}
    config, steps, results = read_config(given), demo3.found.steps, tmp_path / "results" / "mimic3"
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(given))
    command = ["review", str(tmp_path), "--charts", "20", "--format", "csv", "--config", f"data={demo3.raw}"]
    with pytest.raises(SystemExit, match="Run snakemake first"):
        main(command)
    write_table(steps, results / "steps.parquet")
    (results / "receipts").mkdir()
    extracted = Receipt("mimic3", "extract", "extract", "", config.settings(), "", *[{}] * 5, 0, 0, 0, 0, 1)
    extracted.write(results / "receipts" / "extract.json")
    main(command)

    sheet = pd.read_csv(path := tmp_path / "reviews/mimic3/wave-1/sheet.csv")
    start, end = (pd.to_datetime(sheet[name], format="ISO8601") for name in ("time", "until"))
    assert sheet["subject"].nunique() == 20 and (end - start == pd.Timedelta(hours=4)).all()
    windows = steps.set_index(["icustay_id", "time"]).loc[list(zip(sheet["episode"], start, strict=True))]
    names = np.array(config.surrogate.action_names)[dose_level(windows, "fluid_ml", config.surrogate)]
    sheet.assign(answer=names).to_csv(path, index=False)
    log = (
        Reviews.read(path.parents[1])
        .charts()
        .added_to(Periods.read(results / "steps.parquet", config.settings()))
    )
    is_read, finished = log.validation_requested, build_transitions(steps, config.surrogate, finished=True)
    np.testing.assert_array_equal(log.validated_action[is_read], finished.action[is_read])
    assert is_read.sum() > 100 and (log.action != finished.action)[is_read].any()
