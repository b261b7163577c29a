import re
from dataclasses import replace

import numpy as np
import pytest

from unseen.persuasion.analysis import analyse, decisions
from unseen.persuasion.page import headline, write_persuasion_report
from unseen.persuasion.strategies import cluster_strategies
from unseen.report.study import Provenance


@pytest.fixture(scope="module")
def findings(planted):
    return analyse(planted.corpus, planted.whole, planted.fits, planted.settings, 0)


def test_nothing_leaks_from_held_out_users_or_from_the_future(planted):
    corpus, settings, fit = planted.corpus, planted.settings, planted.fits[0]
    dialogue, turn = corpus.exchanges["dialogue"], corpus.exchanges["turn"].to_numpy()
    changed = (fit.split.held_out[dialogue] & (turn >= settings.warm_up))[:, None]
    other = planted.fit(fit.split, planted.prompts + 3 * changed, planted.replies * (1 - 3 * changed))
    unaffected = ~changed[:, 0] | (turn == settings.warm_up)
    np.testing.assert_allclose(other.belief[unaffected], fit.belief[unaffected], atol=1e-6)
    assert not np.allclose(
        other.belief[turn == settings.warm_up + 1], fit.belief[turn == settings.warm_up + 1]
    )
    before, after = (
        decisions(corpus, each, cluster_strategies(corpus, each, 3, 0), settings) for each in (fit, other)
    )
    np.testing.assert_allclose(after[0].history, before[0].history, atol=1e-5)
    np.testing.assert_allclose(after[0].behaviour, before[0].behaviour, atol=1e-5)
    assert not np.allclose(after[1].history, before[1].history)


def test_planted_types_relate_to_personality_and_not_to_the_donation(findings):
    rows = findings.relations.set_index(["outcome", "features"])
    assert rows.loc[("Big Five", "Types"), "correlation"] > 0.8
    assert rows.loc[("Big Five", "TF-IDF"), "lower"] < 0 and rows.loc[("Donation", "Types"), "lower"] < 0
    assert sorted(findings.strategies["words"]) == ["facts", "story", "thanks"]
    assert (findings.counts["capped"], findings.counts["without_traits"]) == (1, 1)
    assert findings.estimates["upper"].max() < 1 and "no clear gain" in headline(findings)


@pytest.mark.parametrize(("column", "verdict"), [("donation", "weak"), ("agreeableness", "violated")])
def test_a_planted_gain_is_found_and_one_in_the_negative_control_is_flagged(planted, column, verdict):
    corpus = planted.corpus
    steered = corpus.exchanges[corpus.exchanges["turn"].isin([4, 5])]
    suits = steered["prompt"].str[:5] == np.where(steered["dialogue"] % 2, "story", "facts")
    dialogues = corpus.dialogues.assign(**{column: suits.groupby(steered["dialogue"]).sum().astype(float)})
    found = analyse(replace(corpus, dialogues=dialogues), planted.whole, planted.fits, planted.settings, 0)
    assert found.contrasts["verdict"].tolist() == [verdict] * 3
    assert ("raise more than" if column == "donation" else "cannot say") in headline(found)


def test_the_page_is_self_contained_and_holds_aggregates_only(planted, findings, tmp_path):
    provenance = Provenance(settings={"data": "<script>x</script>"})
    write_persuasion_report(
        findings, planted.settings, provenance, tmp_path / "report.html", tmp_path / "parts"
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert headline(findings) in page and "model-labelled" in page and "Wang et al." in page
    assert not re.search(r"<script|<link|<img|https?://", page)
    for path in tmp_path.rglob("*.*"):
        assert not re.search(r"user_\d|talk_\d|secret", path.read_text("utf-8"))
