"""The real model, from the hub, on a slice of the real corpus."""

import numpy as np
import pandas as pd
import pytest

from unseen.benchmarks.workspace import Workspace
from unseen.errors import InputError
from unseen.sources.persuasion.embed import embed

BERT = "google-bert/bert-base-uncased"
pytestmark = pytest.mark.slow


def test_a_vector_is_the_mean_over_tokens_and_is_cached(tmp_path):
    from transformers import pipeline

    texts = ["I will donate.", "No thanks.", "I will donate.", "We must donate.", "", "so " * 600]
    found = embed(texts, BERT, cache=tmp_path)
    assert (found.vectors.shape, found.n_truncated) == ((5, 768), 1)
    expected = [np.mean(tokens[0], axis=0) for tokens in pipeline("feature-extraction", BERT)(texts[:4])]
    np.testing.assert_allclose(found.of(texts[:4]), expected, atol=1e-4)

    lost, *kept = sorted(tmp_path.glob("*/*"))
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    np.testing.assert_array_equal(embed(texts, BERT, cache=tmp_path).vectors, found.vectors)
    assert lost.exists() and [path.stat().st_mtime_ns for path in kept] == written
    np.testing.assert_array_equal(embed(texts[:1], BERT, cache=tmp_path).vectors, found.of(texts[:1]))
    assert len(list(tmp_path.glob("*/*"))) == len(kept) + 1


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="could not be loaded"):
        embed(["text"], str(tmp_path))


def test_a_slice_runs_through_the_workflow(shared, tmp_path):
    if not (shared / "persuasion-for-good").is_dir():
        pytest.skip("needs the Persuasion for Good corpus")
    config = {
        "study": "slice",
        "source": "persuasion",
        "data": str(shared / "persuasion-for-good"),
        "n_folds": 2,
        "n_types": 2,
        "factors": {"updates": 20, "n_starts": 1},
        "persuasion": {"max_dialogues": 24, "n_shuffles": 19, "n_summary_components": 4, "n_components": 3},
    }
    study = Workspace(tmp_path, config)
    study.run()
    types = pd.read_parquet(study.results / "types.parquet")
    assert list(types) == ["subject", "type", "type_0", "type_1"]
    assert np.isfinite(pd.read_csv(study.results / "estimates.csv")[["value", "lower", "upper"]]).all(
        axis=None
    )
    page = (study.results / "report.html").read_text("utf-8")
    assert "24 dialogues" in page and not any(user in page for user in types["subject"])
    assert "transformers" in study.receipts()["embed"].versions
    assert ("embed", "FINISHED") in study.tracked_runs()
    assert study.with_settings(persuasion={"follow_odds": 2}).due() == {"persuade", "report", "track"}
    assert "embed" not in study.with_settings(seed=1).due()
