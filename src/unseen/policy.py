"""Target policies π(a | s): a fixed action, a rule, probabilities, a function, or a shift of usual care."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError, naming, suggest
from unseen.expression import PAST_VARIABLES, STEP_VARIABLE, TYPE_VARIABLE, USUAL_VARIABLE, Expression
from unseen.transitions.action_labels import is_number

_USUAL = object()
"""The value of a rule where it leaves the choice to usual care."""


@dataclass(frozen=True)
class Shift:
    """Usual care, with the odds of all other actions against the first multiplied (Kennedy, 2019).

    It never takes an action where usual care would not, so it needs no overlap.
    """

    odds: float

    def __post_init__(self) -> None:
        if isinstance(self.odds, bool) or not is_number(self.odds) or not 0 < float(self.odds) < np.inf:
            raise InputError(f"odds is {self.odds!r}. Give a positive number: 1 is usual care itself.")

    def ratios(self, usual: Floats) -> Floats:
        """The shifted chances over the ``usual`` ones. Both are (actions, rows)."""
        factors = np.array([1.0] + [float(self.odds)] * (len(usual) - 1))
        return np.asarray(factors[:, None] / (factors @ usual))


PolicySpec: TypeAlias = (
    int | float | str | Shift | Sequence[float] | Floats | Mapping[Any, float] | Callable[[pd.DataFrame], Any]
)


@dataclass(frozen=True, eq=False)
class Policy:
    """A named policy. ``spec`` is one of:

    - an action, by its label (or its position, where the labels have an order and are no numbers);
    - an expression whose value is an action, where true means the second action and false the first;
    - probabilities, one per action, as a list or a mapping from labels;
    - a function from a frame of states to actions, or to a (rows, actions) array of probabilities;
    - a `Shift`.

    Expressions and functions may read the latent type as the column ``type`` and, under a horizon, the number
    of steps taken as ``step``. The treatment so far is ``previous_action``, ``steps_treated`` and
    ``steps_since_change``. Where an expression's value is ``usual``, usual care decides.
    """

    name: str
    spec: PolicySpec

    def expression(self, labels: Sequence[Any]) -> Expression | None:
        """The rule, unless the policy is something else, such as the name of an action."""
        return Expression(self.spec) if isinstance(self.spec, str) and self.spec not in labels else None

    def names_type(self, labels: Sequence[Any], columns: Iterable[str]) -> bool:
        """Whether this is a rule that reads the latent type, and not a state column of the same name."""
        rule = self.expression(labels)
        return rule is not None and TYPE_VARIABLE in rule.columns and TYPE_VARIABLE not in columns

    def past_variables(self, labels: Sequence[Any], states: pd.DataFrame) -> list[str]:
        """Those of `PAST_VARIABLES` that it reads, and that the ``states`` lack.

        A function is given only those that it asks for, since it may hand its whole frame to a model.
        """
        lacking, read = [name for name in PAST_VARIABLES if name not in states], list[str]()
        if (rule := self.expression(labels)) is not None:
            return [name for name in lacking if name in rule.columns]
        while callable(self.spec):
            try:
                self.spec(states.assign(**dict.fromkeys(read, 0.0)))
                break
            except (KeyError, AttributeError) as error:
                unknown = [name for name in (*lacking, TYPE_VARIABLE) if name not in read]
                if not (asked := [name for name in unknown if repr(name) in str(error)]):
                    break  # it is raised again when the policy is applied
                read += asked
        return [name for name in lacking if name in read]

    def shift(self, labels: Sequence[Any], columns: Iterable[str]) -> Shift | None:
        """How it follows usual care, in the states where it does. None if it never does."""
        if isinstance(self.spec, Shift):
            return self.spec
        rule = self.expression(labels)
        follows = rule is not None and USUAL_VARIABLE in rule.columns and USUAL_VARIABLE not in columns
        return Shift(odds=1) if follows else None

    def probabilities(
        self,
        states: pd.DataFrame,
        labels: Sequence[Any],
        latent_type: int | None = None,
        *,
        ordered: bool = True,
        usual: Floats | None = None,
    ) -> Floats:
        """π(a | s) as a (rows, actions) array. ``ordered`` says whether positions may stand for labels.

        A policy that follows usual care needs its chances, ``usual``, in the same shape.
        """
        own = self.own_probabilities(states, labels, latent_type, ordered=ordered)
        if (shift := self.shift(labels, states.columns)) is None:
            return own
        if usual is None:
            raise InputError(f"Policy {self.name!r} follows usual care, whose chances are not known here.")
        return np.asarray(own + (1 - own.sum(axis=1, keepdims=True)) * usual * shift.ratios(usual.T).T)

    def own_probabilities(
        self,
        states: pd.DataFrame,
        labels: Sequence[Any],
        latent_type: int | None = None,
        *,
        ordered: bool = True,
    ) -> Floats:
        """As `probabilities`, but all zero in a state where usual care decides."""
        if latent_type is not None and TYPE_VARIABLE not in states:
            states = states.assign(**{TYPE_VARIABLE: latent_type})
        with naming(f"Policy {self.name!r}"):
            return self._probabilities(states, tuple(labels), ordered)

    def in_words(self, labels: Sequence[Any], *, ordered: bool = True, names: Sequence[str] = ()) -> str:
        """A sentence that names the action behind each number and each true or false.

        ``names`` are what to call the actions; by default their labels.
        """
        names = names or [str(label) for label in labels]
        if isinstance(self.spec, Shift):
            more = f"“{names[1]}”" if len(names) == 2 else "every other action"
            return f"Usual care, with the odds of {more} against “{names[0]}” times {self.spec.odds:.3g}."
        if callable(self.spec) and not isinstance(self.spec, Mapping):
            order = f" The actions, in order, are {', '.join(f'“{name}”' for name in names)}." * ordered
            return f"The action that a Python function of the state returns.{order}"
        if (rule := self.expression(labels)) is not None:
            meanings = ", ".join(_meanings(rule, tuple(labels), ordered, names))
            return f"By the rule {self.spec}, where {meanings}." if meanings else f"By the rule {self.spec}."
        chances = self.probabilities(pd.DataFrame(index=[0]), labels, ordered=ordered)[0]
        if chances.max() == 1:
            return f"Always “{names[int(chances.argmax())]}”."
        *shares, last = (f"“{name}” with probability {p:.3g}" for name, p in zip(names, chances, strict=True))
        return f"At random: {', '.join(shares)} and {last}."

    def _probabilities(self, states: pd.DataFrame, labels: tuple[Any, ...], ordered: bool) -> Floats:
        spec, shape = self.spec, (len(states), len(labels))
        if isinstance(spec, Shift):
            if len(labels) > 1 and spec.odds != 1:
                _require_order(labels, ordered)
            return np.zeros(shape)
        if isinstance(spec, Mapping):
            table = _one_hot(np.array(list(spec), dtype=object), labels, ordered)
            return _checked(np.array(list(spec.values()), dtype=float) @ table, shape)
        if callable(spec):
            chosen = np.asarray(spec(states.copy(deep=False)))
            if chosen.ndim == 2:
                return _checked(chosen, shape)
            if len(labels) == 2 and chosen.dtype.kind == "f" and not np.isin(chosen, _numbers(labels)).all():
                _require_order(labels, ordered)
                return _checked(np.stack([1 - chosen, chosen], axis=-1), shape)
        elif (rule := self.expression(labels)) is not None:
            chosen = np.asarray(_apply(rule, states, labels))
        elif isinstance(spec, list | tuple) and any(np.ndim(part) for part in spec):
            raise InputError(f"it must give {len(labels)} probabilities, as one flat list.")
        elif np.ndim(spec) > 0:
            _require_order(labels, ordered)
            return _checked(np.asarray(spec), shape)
        else:
            chosen = np.asarray(spec)
        if chosen.shape not in ((), shape[:1]):
            raise InputError(f"it gave {chosen.size} actions for {shape[0]} states. Return one per state.")
        return np.broadcast_to(_one_hot(chosen.ravel(), labels, ordered), shape).copy()


def parse_policy(name: str, spec: "PolicySpec | Policy") -> Policy:
    """The policy that ``spec`` describes. It is checked against the log when it is first applied."""
    match spec:
        case Policy():
            return Policy(name, spec.spec)
        case {"shift": {"odds": float(odds)}}:  # as a study's settings hold it
            return Policy(name, Shift(odds))
    return Policy(name, spec)


def _apply(rule: Expression, states: pd.DataFrame, labels: tuple[Any, ...]) -> Any:
    is_one_word = rule.columns == (rule.text,) and rule.text != USUAL_VARIABLE
    if is_one_word and rule.text not in states and isinstance(labels[0], str):
        raise InputError(f"{rule.text!r} is no action or column. {suggest(rule.text, [*labels, *states])}")
    rule.require(states.columns)
    if TYPE_VARIABLE in rule.columns and TYPE_VARIABLE not in states:
        raise InputError("it names a type, but no types are fitted. Set n_types to 2 or more.")
    if STEP_VARIABLE in rule.columns and STEP_VARIABLE not in states:
        raise InputError(
            "it reads the step, which a sum that goes on for ever does not count. Set a horizon."
        )
    if unknown := [name for name in PAST_VARIABLES if name in rule.columns and name not in states]:
        raise InputError(f"it reads {unknown[0]}, and these states come without a past. Add that column.")
    columns = {name: states[name] for name in rule.columns if name in states}
    return rule.evaluate({USUAL_VARIABLE: _USUAL} | columns)


def _meanings(rule: Expression, labels: tuple[Any, ...], ordered: bool, names: Sequence[str]) -> list[str]:
    """For each value of the rule that does not say so itself, the action that it means."""
    any_number = labels if is_number(labels[0]) else range(len(labels))
    meanings = {}
    for outcome in rule.outcomes():
        for value in any_number if outcome is None else [outcome]:
            with suppress(InputError):  # on a branch that no state takes, it need not be an action
                name = names[_position(value, labels, ordered)]
                if name != str(value):
                    meanings[str(value).lower() if isinstance(value, bool) else repr(value)] = name
    return [f"{value} means “{name}”" for value, name in meanings.items()]


def _require_order(labels: tuple[Any, ...], ordered: bool) -> None:
    if not ordered:
        raise InputError(
            f"the actions {list(labels)} have no order, so a position, a shift or a true/false rule is "
            "ambiguous. "
            f"Name the action ({labels[-1]!r} if ... else {labels[0]!r}), or list them in order as `actions`."
        )


def _one_hot(chosen: Any, labels: tuple[Any, ...], ordered: bool) -> Floats:
    if chosen.dtype == bool and 0 < chosen.sum() < len(chosen):  # most rules; hashing would take longer
        codes, values = chosen.view(np.int8), np.array([False, True])
    else:
        codes, values = pd.factorize(chosen, use_na_sentinel=False)
    k = len(labels)
    positions = [k if value is _USUAL else _position(value, labels, ordered) for value in values.tolist()]
    return np.asarray(np.eye(k + 1, k)[np.array(positions, dtype=int)].take(codes, axis=0))


def _position(value: Any, labels: tuple[Any, ...], ordered: bool) -> int:
    """Which action a policy's value means: the one with that label, or else the one at that position."""
    named = not is_number(labels[0])
    if len(labels) > 1 and (isinstance(value, bool) or (named and value in range(len(labels)))):
        _require_order(labels, ordered)
        if named or len(labels) == 2:
            return int(value)
    for position, label in enumerate(labels):
        if label == value or (is_number(label) and float(label) == value):  # Decimal("0.1") is not 0.1
            return position
    raise InputError(
        f"it takes action {value!r}, which is never recorded; the log has {list(labels)}. "
        "A log says nothing about an action that it lacks: choose among these."
    )


def _numbers(labels: tuple[Any, ...]) -> list[float]:
    return [float(label) for label in labels if is_number(label)]


def _checked(table: Any, shape: tuple[int, int]) -> Floats:
    if table.dtype.kind not in "biuf" or table.shape not in (shape, shape[1:]):
        raise InputError(f"it must give {shape[1]} probabilities, one for each recorded action.")
    if not ((table >= 0).all() and np.allclose(table.sum(axis=-1), 1, atol=1e-6)):
        raise InputError("its probabilities must be at least 0 and sum to 1.")
    return np.broadcast_to(table, shape).astype(float)
