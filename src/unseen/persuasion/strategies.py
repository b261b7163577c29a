"""Strategies: clusters of the persuaders' turns. They are model-labelled, not the corpus's annotations."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer

from unseen.arrays import Ints
from unseen.persuasion.fit import DialogueFit
from unseen.sources.persuasion.corpus import Corpus

N_WORDS = 6


def cluster_strategies(corpus: Corpus, fit: DialogueFit, n_strategies: int, seed: int) -> Ints:
    """Each exchange's strategy, by k-means on the training turns. The commonest is numbered 0."""
    training = fit.split.training[corpus.exchanges["dialogue"]]
    clusters = KMeans(n_strategies, n_init=5, random_state=seed).fit(fit.prompt[training])
    sizes = np.bincount(clusters.labels_, minlength=n_strategies)
    return np.asarray(np.argsort(np.argsort(-sizes, kind="stable"))[clusters.predict(fit.prompt)])


def describe_strategies(corpus: Corpus, strategy: Ints, min_users: int) -> pd.DataFrame:
    """Each strategy's size and timing, and the words that most set it apart.

    A word is ranked by p·log(p / q): p is the share of the strategy's turns that hold it, and q that of all
    turns. It is named only if ``min_users`` persuaders used it there, so it cannot quote anyone.
    """
    exchanges = corpus.exchanges
    speaker = corpus.dialogues["persuader"].to_numpy()[exchanges["dialogue"]]
    counter = CountVectorizer(binary=True, token_pattern=r"(?u)\b[^\W\d]{3,}\b")
    holds = counter.fit_transform(exchanges["prompt"])
    words, overall = counter.get_feature_names_out(), np.asarray(holds.mean(axis=0)).ravel()
    rows = []
    for number in np.unique(strategy):
        mine = strategy == number
        share = np.asarray(holds[mine].mean(axis=0)).ravel()
        turn, word = holds[mine].nonzero()
        users = pd.Series(speaker[mine][turn]).groupby(word).nunique()
        common = users.index[users >= min_users].to_numpy()
        common = common[share[common] > overall[common]]
        best = common[np.argsort(-share[common] * np.log(share[common] / overall[common]), kind="stable")]
        rows.append(
            {
                "strategy": int(number),
                "persuaders": len(set(speaker[mine])),
                "share": float(mine.mean()),
                "median_turn": float(exchanges["turn"][mine].median()) + 1,
                "words": ", ".join(words[best[:N_WORDS]]),
            }
        )
    return pd.DataFrame(rows)
