"""Learn which strategy to favour at each turn, and value that on other dialogues (our extension).

Six turns of five strategies make 15,625 sequences, so a thousand dialogues cannot value a policy that
dictates them all. A policy here *leans*: it multiplies the usual odds of its chosen strategy a* by δ,

    π(a | h) ∝ b(a | h) · δ^[a = a*],

which bounds each step's weight π / b by δ with no clipping. Values are sequentially doubly robust:

    Vₜ = Σₐ π(a | hₜ) Q(hₜ, a) + (π / b)(aₜ | hₜ) · (Vₜ₊₁ − Q(hₜ, aₜ)),    and the last V is the outcome.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError

MIN_DIALOGUES = 5
BEHAVIOUR_PENALTY = 20.0
"""A prior sd of about 0.2 on the log-odds for each standard deviation of a feature."""


@dataclass(frozen=True, eq=False)
class Decision:
    """One turn, in the dialogues that lasted until it. Features hold only what was said before it."""

    dialogue: Ints
    history: Floats
    belief: Floats
    """P(type | history)."""
    strategy: Ints
    behaviour: Floats
    """b: the fitted probability of each strategy under usual persuading."""

    @classmethod
    def fit(
        cls,
        dialogue: Ints,
        history: Floats,
        belief: Floats,
        strategy: Ints,
        training: Flags,
        n_strategies: int,
    ) -> "Decision":
        """Scale the history and fit b, on the dialogues flagged in ``training``."""
        rows = training[dialogue]
        if rows.sum() < MIN_DIALOGUES:
            raise InputError(
                f"Only {rows.sum()} training dialogues last until one of the policy's turns. "
                "Lower persuasion.warm_up or n_decisions."
            )
        history = np.hstack([history, belief])
        history = StandardScaler().fit(history[rows]).transform(history)
        # One imaginary average dialogue per strategy keeps every probability above zero.
        model = LogisticRegression(C=1 / BEHAVIOUR_PENALTY, max_iter=1000).fit(
            np.vstack([history[rows], np.zeros((n_strategies, history.shape[1]))]),
            np.concatenate([strategy[rows], np.arange(n_strategies)]),
        )
        return cls(dialogue, history, belief, strategy, model.predict_proba(history))


@dataclass(frozen=True, eq=False)
class Steering:
    choices: Ints
    """a*, per turn and type."""
    score: Floats
    """Per dialogue, V at the first turn. Its mean over held-out dialogues estimates the policy's value."""
    weight: Floats
    """Per dialogue, the product of π / b."""


def steer(
    decisions: Sequence[Decision], outcome: Floats, training: Flags, odds: float, *, by_type: bool
) -> Steering:
    """Backward induction on the ``training`` dialogues, with a ridge regression for Q at each turn.

    Q adds a term for the history, one for the strategy and, ``by_type``, one for strategy × type. Both
    kinds of policy adjust for the type, so they differ only in whether a* may depend on it.
    """
    score, weight = outcome.astype(float), np.ones(len(outcome))
    choices = []
    for turn in reversed(decisions):
        rows, everyone = training[turn.dialogue], np.arange(len(turn.dialogue))
        n_strategies, n_types = turn.behaviour.shape[1], turn.belief.shape[1]
        belief = turn.belief if by_type and n_types > 1 else turn.belief[:, :0]
        terms = np.hstack([np.ones((len(belief), 1)), belief])
        taken = np.eye(n_strategies)[turn.strategy]
        design = np.hstack([turn.history, (terms[:, :, None] * taken[:, None]).reshape(len(terms), -1)])
        target = score[turn.dialogue]
        ridge = RidgeCV(alphas=np.logspace(0, 4, 9)).fit(design[rows], target[rows])
        effects = ridge.coef_[turn.history.shape[1] :].reshape(-1, n_strategies)
        base = turn.history @ ridge.coef_[: turn.history.shape[1]] + ridge.intercept_
        q = base[:, None] + terms @ effects

        per_type = effects[0] + (effects[1:] if belief.size else np.zeros((n_types, 1)))
        usual = turn.behaviour[rows].mean(axis=0)
        # What leaning gains grows with how often the strategy is used, so a rare one seldom wins by luck.
        gain = (per_type - (per_type @ usual)[:, None]) * usual / (1 + (odds - 1) * usual)
        choices.append(gain.argmax(axis=1))
        policy = lean(turn.behaviour, choices[-1][turn.belief.argmax(axis=1)], odds)
        ratio = (policy / turn.behaviour)[everyone, turn.strategy]
        score[turn.dialogue] = (policy * q).sum(axis=1) + ratio * (target - q[everyone, turn.strategy])
        weight[turn.dialogue] *= ratio
    return Steering(np.array(choices[::-1]), score, weight)


def lean(behaviour: Floats, chosen: Ints, odds: float) -> Floats:
    tilted = behaviour * np.where(np.arange(behaviour.shape[1]) == chosen[:, None], odds, 1.0)
    return np.asarray(tilted / tilted.sum(axis=1, keepdims=True))
