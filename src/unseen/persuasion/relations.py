"""Do the types say anything about personality or the donation, for users whom they were not fitted to?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from unseen.arrays import Flags, Floats
from unseen.factors.correlation import canonical_correlations
from unseen.persuasion.fit import DialogueFit
from unseen.sources.persuasion.corpus import TRAITS, Corpus
from unseen.sources.persuasion.settings import PersuasionSettings

OUTCOMES = {"Big Five": TRAITS, "Donation": ["donation"]}
TYPES = "Types"
TF_IDF = "TF-IDF"
Fold = tuple[Floats, Flags, Flags]
"""Per user: the features, who trains, and who is held out."""


def user_labels(corpus: Corpus, donation_cap: float) -> pd.DataFrame:
    """Per persuadee, sorted: the traits, and the mean capped donation."""
    capped = corpus.dialogues.assign(donation=corpus.dialogues["donation"].clip(upper=donation_cap))
    return capped.groupby("persuadee")[["donation", *TRAITS]].mean()


def relate(
    corpus: Corpus, fits: Sequence[DialogueFit], settings: PersuasionSettings, seed: int
) -> pd.DataFrame:
    """One row per outcome and set of features: the held-out correlation, and its shuffled-label null."""
    labels = user_labels(corpus, settings.donation_cap)
    folds: dict[str, list[Fold]] = {}
    for fit in fits:
        training, held_out = (
            labels.index.isin(corpus.dialogues["persuadee"][side])
            for side in (fit.split.training, fit.split.held_out)
        )
        for name, features in _features(corpus, fit, training, settings.n_summary_components).items():
            folds.setdefault(name, []).append((features, training, held_out))
    return pd.DataFrame(
        {"outcome": outcome, "features": name}
        | held_out_correlation(parts, labels[columns].to_numpy(), settings.n_shuffles, seed)
        for outcome, columns in OUTCOMES.items()
        for name, parts in folds.items()
    )


def held_out_correlation(
    folds: Sequence[Fold], labels: Floats, n_shuffles: int, seed: int
) -> dict[str, float]:
    """The first canonical correlation among held-out users, averaged over the folds.

    The null repeats all of it, the choice of directions included, with the labels shuffled among users. Its
    spread also gives the interval: Fisher's formula would ignore that the folds share training users.
    Users with a missing label are left out.
    """
    known = np.isfinite(labels).all(axis=1)
    parts = [(x[known], training[known], held_out[known]) for x, training, held_out in folds]
    parts = [part for part in parts if min(part[1].sum(), part[2].sum()) >= 3]
    if not parts:
        return {"users": int(known.sum())}

    def correlation(y: Floats) -> float:
        found = [canonical_correlations(x[fit], y[fit], x[new], y[new])[0] for x, fit, new in parts]
        return float(np.average(found, weights=[new.sum() for *_, new in parts]))

    rng = np.random.default_rng(seed)
    value = correlation(labels[known])
    null = np.array([correlation(rng.permutation(labels[known])) for _ in range(n_shuffles)])
    margin = float(ndtri(0.975) * null.std(ddof=1))
    return {
        "users": int(known.sum()),
        "correlation": value,
        "lower": max(value - margin, -1.0),
        "upper": min(value + margin, 1.0),
        "null_mean": float(null.mean()),
        "null_95": float(np.quantile(null, 0.95)),
        "p_value": float((1 + (null >= value).sum()) / (1 + n_shuffles)),
    }


def _features(corpus: Corpus, fit: DialogueFit, training: Flags, size: int) -> dict[str, Floats]:
    speaker = corpus.dialogues["persuadee"].to_numpy()[corpus.exchanges["dialogue"]]
    documents = corpus.exchanges["reply"].groupby(speaker).agg(" ".join)
    words = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(documents[training]).transform(documents)
    reduce = TruncatedSVD(min(size, *words[training].shape), random_state=0).fit(words[training])
    return {
        TYPES: fit.types.filter(like="type_").to_numpy(),
        "Continuous z": fit.embedding,
        "Mean embedding": pd.DataFrame(fit.reply[:, :size]).groupby(speaker).mean().to_numpy(),
        TF_IDF: reduce.transform(words),
    }
