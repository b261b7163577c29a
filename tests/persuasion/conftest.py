"""A small made-up corpus whose two types of persuadee answer in opposite ways."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from unseen.factors.settings import TypeSettings
from unseen.persuasion.fit import fit_dialogues
from unseen.persuasion.splits import Split, split_by_user
from unseen.sources.persuasion.corpus import TRAITS, Corpus
from unseen.sources.persuasion.settings import PersuasionSettings

N_DIALOGUES, N_TURNS = 160, 7
WORDS = np.array(["story", "facts", "thanks"])


@pytest.fixture(scope="session")
def planted():
    rng = np.random.default_rng(0)
    user = np.arange(N_DIALOGUES) % 150
    kind = user % 2
    traits = (3 + 0.5 * rng.normal(size=(150, 5)))[user] + np.outer(kind, [2, 0, 0, 0, 0])
    traits[user == 7] = np.nan
    dialogues = pd.DataFrame(
        {
            "dialogue": [f"talk_{number:03}" for number in range(N_DIALOGUES)],
            "persuader": [f"user_{number}" for number in rng.integers(151, 400, N_DIALOGUES)],
            "persuadee": [f"user_{number}" for number in user],
            "donation": np.append(700, rng.uniform(0, 1, N_DIALOGUES - 1)),
        }
        | dict(zip(TRAITS, traits.T, strict=True))
    )
    dialogues.loc[:9, "persuader"] = [f"user_{number}" for number in range(50, 60)]
    dialogue, turn = np.divmod(np.arange(N_DIALOGUES * N_TURNS), N_TURNS)
    strategy = rng.integers(3, size=len(turn))
    prompts = np.eye(4)[strategy] + 0.1 * rng.normal(size=(len(turn), 4))
    replies = (2 * kind[dialogue, None] - 1) * (prompts - 1 / 3) * [1, 1, 1, 0]
    replies += 0.15 * rng.normal(size=prompts.shape)
    said = [
        f"{WORDS[s]} secret{'abcdefghij'[d % 10] * (1 + d // 10)}"
        for s, d in zip(strategy, dialogue, strict=True)
    ]
    answers = [f"word{number}" for number in rng.integers(30, size=len(turn))]
    exchanges = pd.DataFrame({"dialogue": dialogue, "turn": turn, "prompt": said, "reply": answers})
    corpus = Corpus(dialogues, exchanges, 0)

    def fit(split, prompts=prompts, replies=replies):
        types = TypeSettings(n_types=2, n_starts=1, updates=40)
        return fit_dialogues(corpus, prompts, replies, split, types, 2, 4)

    return SimpleNamespace(
        corpus=corpus,
        prompts=prompts,
        replies=replies,
        fit=fit,
        whole=fit(Split.everyone(N_DIALOGUES)),
        fits=[fit(split) for split in split_by_user(dialogues, 2, 0)],
        settings=PersuasionSettings(
            n_components=2, n_summary_components=4, n_strategies=3, n_decisions=2, n_shuffles=39
        ),
    )
