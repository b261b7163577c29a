"""The warm dictionary (ours): where its codes start, and how many there are."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from scipy.special import xlogy
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from unseen.arrays import Floats
from unseen.factors.network import Network
from unseen.factors.refinement import Mixture, fit_codes, held_out_likelihood, locate, sum_with_error
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps
from unseen.factors.training import Split

MAX_SEARCH_ROWS = 25_000


@dataclass(frozen=True)
class Candidate:
    """How ``n_types`` fared against the best smaller number, ``versus``. Gains are in log-likelihood.

    The trained codes' last test, against one type, uses held-out steps alone and has no penalised gain.
    """

    n_types: int
    versus: int
    penalised_gain: float | None
    held_out_gain: float
    held_out_se: float
    accepted: bool
    model: str = "codes"
    """Or ``"columns"``, for the column mixture."""


def warm_dictionary(
    network: Network, split: Split, settings: TypeSettings
) -> tuple[Tensor, tuple[Candidate, ...]]:
    """The starting codes and, under ``auto``, the evidence for each number of types that was tried."""
    if settings.n_types == "auto":
        return _choose(network, split.sample(MAX_SEARCH_ROWS), settings)
    sample = split.sample(MAX_SEARCH_ROWS, max(200, 10 * settings.n_types))
    search = _Search(network, sample.everything, settings)
    if settings.refine:
        return search.mixture(settings.n_types).codes, ()
    return search.codes(_k_means, settings.n_types), ()


class _Search:
    """Individuals as points in z, scaled so that an individual's uncertainty is about one each way."""

    def __init__(self, network: Network, steps: Steps, settings: TypeSettings) -> None:
        self.network, self.steps = network, steps
        mean, variance = network.encode(steps)
        self.unit = variance.mean(0).sqrt()
        self.points = (
            ((locate(network, steps) if settings.refine else mean) / self.unit).double().cpu().numpy()
        )

    def codes(self, cluster: Callable[[Floats, int], Floats], n_types: int) -> Tensor:
        return torch.tensor(cluster(self.points, n_types)).to(self.unit) * self.unit

    def mixture(self, n_types: int) -> Mixture:
        starts = [self.codes(cluster, n_types) for cluster in (_k_means, _merged)]
        mixtures = [Mixture.of(codes, self.network.likelihoods(self.steps, codes)) for codes in starts]
        return fit_codes(self.network, self.steps, max(mixtures, key=_likelihood))

    def without_one(self, mixture: Mixture) -> Mixture:
        """Drop the code that is missed least: its individuals merge into the types most like theirs."""
        keeps = ~torch.eye(len(mixture.codes), dtype=torch.bool, device=self.unit.device)
        smaller = max(
            (Mixture.of(mixture.codes[keep], mixture.likelihoods[:, keep]) for keep in keeps), key=_likelihood
        )
        return fit_codes(self.network, self.steps, smaller)


def _likelihood(mixture: Mixture) -> float:
    return mixture.log_likelihood


def _choose(network: Network, split: Split, settings: TypeSettings) -> tuple[Tensor, tuple[Candidate, ...]]:
    """Take more types only when they pass two tests against the best smaller number so far.

    They must pay BIC's price on the training steps, and they must predict the held-out steps better. BIC
    alone overcounts, since the decoder has learned some of the training steps' noise. Prediction alone
    rewards any split that patches a flaw in the decoder. The held-out gain must be a tenth of the training
    gain (a real type gives a third or more), but at least half a standard error, and two always suffice.
    """
    search = _Search(network, split.train, settings)
    directions_in_use = max(1, int((search.unit**2 < 0.5).sum()))
    price = 0.5 * (directions_in_use + 1) * math.log(max(2, split.train.n_individuals))
    mixtures = [search.mixture(1)]

    predict = cache(partial(held_out_likelihood, network, split))

    def judge() -> tuple[int, tuple[Candidate, ...]]:
        held_out = [predict(mixture) for mixture in mixtures]
        best, candidates = 0, []
        for k in range(1, len(mixtures)):
            gain = mixtures[k].log_likelihood - mixtures[best].log_likelihood - (k - best) * price
            held, error = sum_with_error(held_out[k] - held_out[best])
            accepted = gain > 0 and held > min(max(0.1 * gain, 0.5 * error), 2 * error)
            candidates.append(Candidate(k + 1, best + 1, gain, held, error, accepted))
            best = k if accepted else best
        return best, tuple(candidates)

    while len(mixtures) < min(settings.max_types, split.train.n_individuals, judge()[0] + 3):
        mixtures.append(search.mixture(len(mixtures) + 1))
    # A number of types that was fitted badly would lose to a larger one, so try it again from above.
    for k in range(min(judge()[0], len(mixtures) - 2), 0, -1)[:2]:
        mixtures[k] = max(mixtures[k], search.without_one(mixtures[k + 1]), key=_likelihood)
    best, candidates = judge()
    return mixtures[best].codes, candidates


def _cluster(points: Floats, n_clusters: int, n_starts: int) -> KMeans:
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", ConvergenceWarning
        )  # twins leave a code unused, which the fit reports
        return KMeans(n_clusters, n_init=n_starts, random_state=int(torch.randint(2**31, ()))).fit(points)


def _k_means(points: Floats, n_types: int) -> Floats:
    return np.asarray(_cluster(points, n_types, 5).cluster_centers_)


def _merged(points: Floats, n_types: int) -> Floats:
    """Cut the points into too many clusters, and merge the pairs that are hardest to tell apart.

    k-means would sooner halve a common type than give a rare one a code. Here a merger costs the likelihood
    that it loses (Ward's distance, at unit noise), less the cost of labelling which half an individual is in.
    """
    pieces = _cluster(points, min(len(points), 3 * n_types + 4), 1)
    centres = pieces.cluster_centers_
    counts = np.bincount(pieces.labels_, minlength=len(centres)) + 1e-9
    while len(centres) > n_types:
        joint, own = counts[:, None] + counts, xlogy(counts, counts)
        ward = 0.5 * np.outer(counts, counts) / joint * np.square(centres[:, None] - centres).sum(axis=2)
        cost = ward - (xlogy(joint, joint) - own[:, None] - own)
        np.fill_diagonal(cost, np.inf)
        i, j = np.unravel_index(cost.argmin(), cost.shape)
        centres[i], counts[i] = (counts[i] * centres[i] + counts[j] * centres[j]) / joint[i, j], joint[i, j]
        centres, counts = np.delete(centres, j, axis=0), np.delete(counts, j)
    return np.asarray(centres)
