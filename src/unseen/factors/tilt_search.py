"""Where the column mixture's EM starts, and how many types it has (ours)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Self

import numpy as np
import torch

from unseen.arrays import Floats
from unseen.factors.assessment import Assessment, is_clear
from unseen.factors.classifier import Classifier, first_states
from unseen.factors.dictionary import Candidate
from unseen.factors.layout import Layout
from unseen.factors.refinement import PSEUDO_COUNT, sum_with_error
from unseen.factors.steps import Steps, as_array
from unseen.factors.tilt_fit import ColumnMixture, Problem, choose_trust, terms_of
from unseen.factors.tilt_sums import SubjectSums
from unseen.factors.tilts import MAX_ACTION_FEATURES, Forecast, Tables
from unseen.factors.training import WATCHED_ROWS, Split

N_RANDOM_STARTS, N_LEADS = 2, 3
"""Starts on all outcomes at once; and outcomes that are followed up alone."""
MINORITY = 0.2
"""The share of subjects with which a type is started from one outcome."""
TRIAL_ROUNDS = 12
"""Of EM for every start, before the likeliest goes on."""
N_FOLDS = 3
MAX_SUMS = 30_000_000
"""Keeps the subjects' sums within 240 MB. It binds only with many short trajectories, actions and columns."""


@dataclass(frozen=True, eq=False)
class ColumnSearch:
    """Column mixtures on the forecast of ``pooled``, a network with one code."""

    pooled: Classifier
    sample: Split
    problem: Problem
    """Of the sample's training steps."""
    forecast: Forecast
    """Of all its steps, tempered."""
    rng: np.random.Generator

    @classmethod
    def of(cls, pooled: Classifier, split: Split, rng: np.random.Generator) -> Self:
        layout = pooled.layout
        sample = split.sample(_affordable_rows(layout, split.everything))
        firsts, terms = first_states(layout, sample.everything), terms_of(Tables(layout))
        sums = _sums(_forecast(pooled, sample.train), sample.train)
        trust = choose_trust(sums, firsts, terms, _forecast(pooled, sample.held_out), len(layout.discrete))
        forecast = _forecast(pooled, sample.everything).tempered(trust)
        return cls(pooled, sample, Problem.corrected(sums, firsts, terms, trust), forecast, rng)

    def search(self, n_types: int, guess: Classifier) -> ColumnMixture:
        """Start from random types, from single outcomes' minorities, and from a ``guess`` of that size."""
        problem = self.problem
        if n_types == 1:
            return problem.fit(np.ones((problem.n_subjects, 1)))
        opened = [problem.open(n_types, self.rng).posterior for _ in range(N_RANDOM_STARTS)]
        if guess.n_types == n_types:
            opened.append(as_array(guess.probabilities(self.sample.train)))
        labels = [posterior.argmax(axis=1) for posterior in opened]
        for chosen in islice(combinations(self._minorities, n_types - 1), N_LEADS):
            labels.append(np.column_stack([np.full(problem.n_subjects, 0.5), *chosen]).argmax(axis=1))
        trials = [problem.fit(np.eye(n_types)[label], TRIAL_ROUNDS) for label in labels]
        return problem.go_on(max(trials, key=lambda trial: trial.log_likelihood))

    def choose(self, max_types: int, guess: Classifier) -> tuple[ColumnMixture, Assessment, list[Candidate]]:
        """Add a type while it pays BIC's price for a share and one effect, and predicts new subjects better.

        Any mixture can patch a flaw in the forecast, so the gain must also last: the new type must clearly
        widen the lead over the same mixture with its type drawn afresh at each step.
        """
        price = math.log(max(2, self.problem.n_subjects))
        best, candidates = self.search(1, guess), []
        known = self.cross_validate(best)
        for n_types in range(2, min(max_types, self.problem.n_subjects // N_FOLDS) + 1):
            more = self.search(n_types, guess)
            tested, gain = self.cross_validate(more), more.log_likelihood - best.log_likelihood - price
            held = sum_with_error(tested.known - known.known)
            lasting = sum_with_error(tested.known - tested.afresh - (known.known - known.afresh))
            accepted = gain > 0 and held[0] > 0 and is_clear(*lasting) and is_clear(*tested.gain)
            evidence = lasting if held[0] > 0 else held
            candidates.append(Candidate(n_types, n_types - 1, gain, *evidence, accepted, "columns"))
            if not accepted:
                break
            best, known = more, tested
        return best, known, candidates

    def cross_validate(self, mixture: ColumnMixture) -> Assessment:
        """Every subject's whole trajectory, under the mixture refitted without its fold.

        A rare type leaves too little in a few held-out steps, and these refits are cheap.
        """
        steps, folds = self.sample.everything, []
        for fold in range(N_FOLDS):
            is_out = steps.individual % N_FOLDS == fold  # the sample is in random order
            split = Split(steps, steps.rows(torch.where(~is_out)[0]), steps.rows(torch.where(is_out)[0]))
            others = np.arange(steps.n_individuals) % N_FOLDS != fold
            refitted = self._whole.of_subjects(others).fit(_sure(mixture.posterior[others]), 2 * TRIAL_ROUNDS)
            classifier = self.classifier(refitted)
            assert classifier.tilts is not None
            rows = torch.tensor(classifier.tilts.row_likelihoods(self.forecast), device=is_out.device)
            folds.append(Assessment.of(classifier, split, split.train.total(rows[~is_out]), rows[is_out]))
        return Assessment.joined(folds)

    def refit(self, mixture: ColumnMixture) -> Classifier:
        """To the held-out steps too."""
        return self.classifier(self._whole.go_on(mixture))

    def classifier(self, mixture: ColumnMixture) -> Classifier:
        codes = self.pooled.network.quantiser.codes.expand(mixture.posterior.shape[1], -1)
        shares = torch.tensor(mixture.posterior.sum(axis=0) + PSEUDO_COUNT).to(codes.device)
        return replace(self.pooled, tilts=mixture.tilts, prior=mixture.prior).with_types(codes, shares)

    @cached_property
    def _whole(self) -> Problem:
        return replace(self.problem, sums=_sums(self.forecast, self.sample.everything))

    @cached_property
    def _minorities(self) -> list[Floats]:
        """For the outcomes that split the subjects best, each subject's chance to be in the smaller group.

        Among many outcomes, noise outgrows a rare type. Alone, its outcome orders the subjects; but EM cuts
        them in half, and so is started again from each end of that order.
        """
        alone = [self.problem.of_outcome(j) for j in range(self.problem.n_outcomes)]
        opened = [(problem, problem.open(2, self.rng)) for problem in alone]
        found = []
        for problem, halves in sorted(opened, key=lambda pair: -pair[0].gain(pair[1]))[:N_LEADS]:
            ends = (chance > np.quantile(chance, 1 - MINORITY) for chance in halves.posterior.T)
            fits = [problem.fit(np.column_stack([~end, end]).astype(float), 2 * TRIAL_ROUNDS) for end in ends]
            posterior = max(fits, key=lambda fit: fit.log_likelihood).posterior
            found.append(posterior[:, posterior.mean(axis=0).argmin()])
        return found


def _sure(posterior: Floats) -> Floats:
    """Shrinkage would take a start that hedges for no difference at all."""
    return np.asarray(np.eye(posterior.shape[1])[posterior.argmax(axis=1)])


def _affordable_rows(layout: Layout, steps: Steps) -> int:
    size = 3 + min(layout.variables.action.n_features, MAX_ACTION_FEATURES)
    per_subject = max(1, len(layout.continuous)) * size * (size + 1) // 2
    return min(WATCHED_ROWS, MAX_SUMS // per_subject * len(steps) // int((steps.lengths > 0).sum()))


def _sums(forecast: Forecast, steps: Steps) -> SubjectSums:
    return SubjectSums.of(forecast, steps.individual.cpu().numpy(), steps.n_individuals)


def _forecast(pooled: Classifier, steps: Steps) -> Forecast:
    network = pooled.network
    return Forecast.of(Tables(pooled.layout), network.decoder, network.quantiser.codes[0], steps)
