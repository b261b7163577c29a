"""From a trained network to one start's types (ours): its codes, the column mixture, or one type."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unseen.factors.assessment import Assessment, is_clear
from unseen.factors.classifier import Classifier, first_states
from unseen.factors.dictionary import Candidate
from unseen.factors.refinement import Mixture, fit_codes
from unseen.factors.settings import TypeSettings
from unseen.factors.shrinkage import fit_prior
from unseen.factors.steps import Steps, as_array
from unseen.factors.tilt_search import ColumnSearch
from unseen.factors.training import WATCHED_ROWS, Split

MAX_COLUMN_TYPES = 8
"""Each type of the column mixture has tables of its own, so more are left to the codes."""
MIN_COLUMN_SUBJECTS = 10
"""Fewer cannot be cross-validated."""
SETTLED = 0.95
"""The mean probability of a subject's likeliest code, above which another model has little to add."""


@dataclass(frozen=True, eq=False)
class Proposal:
    log_likelihood: float
    """Of the held-out steps, given the training steps."""
    gain: tuple[float, float]
    """See `Assessment.gain`."""
    finish: Callable[[], Classifier]
    """Fits it once more, to all steps."""


def choose_types(
    trained: Classifier, split: Split, settings: TypeSettings, rng: np.random.Generator
) -> tuple[Proposal, tuple[Candidate, ...]]:
    """Keep what predicts the held-out steps best. Under ``auto`` one type is among the rivals."""
    codes, assessment = _by_codes(trained, split)
    proposals, candidates, is_auto = [codes], [], settings.n_types == "auto"
    has_subjects = int((split.everything.lengths > 0).sum()) >= MIN_COLUMN_SUBJECTS
    tries_columns = (
        settings.column_mixture and has_subjects and _leaves_doubt(trained, assessment, is_auto=is_auto)
    )
    if not (is_auto or tries_columns):
        return codes, ()
    pooled = _pooled(trained, split.sample(WATCHED_ROWS).train)
    if is_auto and trained.n_types > 1:
        one = _by_codes(pooled, split)[0]
        stands = is_clear(*codes.gain) and codes.log_likelihood > one.log_likelihood
        candidates.append(Candidate(trained.n_types, 1, None, *codes.gain, stands))
        proposals = [codes if stands else one]
    if tries_columns:
        columns = ColumnSearch.of(pooled, split, rng)
        if is_auto:
            mixture, tested, tried = columns.choose(min(settings.max_types, MAX_COLUMN_TYPES), trained)
            candidates += tried
        else:
            mixture = columns.search(trained.n_types, trained)
            tested = columns.cross_validate(mixture)
        held_out = Assessment.of(columns.classifier(mixture), split).total
        proposals.append(Proposal(held_out, tested.gain, lambda: columns.refit(mixture)))
    return max(proposals, key=lambda proposal: proposal.log_likelihood), tuple(candidates)


def _leaves_doubt(trained: Classifier, assessment: Assessment, *, is_auto: bool) -> bool:
    """Whether the column mixture is worth its time. With a discrete state it always is."""
    if not is_auto and not 1 < trained.n_types <= MAX_COLUMN_TYPES:
        return False
    layout = trained.layout
    has_levels = bool((layout.discrete < len(layout.carried)).any())
    return has_levels or not (is_clear(*assessment.gain) and assessment.certainty > SETTLED)


def _by_codes(trained: Classifier, split: Split) -> tuple[Proposal, Assessment]:
    firsts = first_states(trained.layout, split.everything)
    network, codes = trained.network, trained.network.quantiser.codes.detach()

    def with_prior(mixture: Mixture) -> Classifier:
        return replace(
            trained, prior=fit_prior(firsts, as_array(mixture.likelihoods), as_array(mixture.log_shares))
        )

    def finish() -> Classifier:
        mixture = fit_codes(network, split.everything, codes, rounds=2)
        return with_prior(mixture).with_types(mixture.codes, mixture.log_shares.exp())

    mixture = Mixture.of(codes, network.likelihoods(split.train, codes))
    assessment = Assessment.of(with_prior(mixture), split, mixture.likelihoods)
    return Proposal(assessment.total, assessment.gain, finish), assessment


def _pooled(trained: Classifier, steps: Steps) -> Classifier:
    """The network with the one code that best explains everybody."""
    quantiser = trained.network.quantiser
    mean = quantiser.log_shares.exp()[None] @ quantiser.codes.detach()
    one = fit_codes(trained.network, steps, mean, rounds=2)
    return trained.with_types(one.codes, one.log_shares.exp())
