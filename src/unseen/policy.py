"""Target policies π(a | s): a fixed action, a rule, fixed probabilities, or any function of the state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unseen.action_labels import is_number
from unseen.arrays import Floats
from unseen.errors import InputError, suggest
from unseen.expression import TYPE_VARIABLE, Expression

PolicySpec: TypeAlias = (
    int | float | str | Sequence[float] | Floats | Mapping[Any, float] | Callable[[pd.DataFrame], Any]
)


@dataclass(frozen=True, eq=False)
class Policy:
    """A named policy. ``spec`` is one of:

    - an action, by its label (or its position, where the labels have an order and are no numbers);
    - an expression whose value is an action, where true means the second action and false the first;
    - probabilities, one per action, as a list or a mapping from labels;
    - a function from a frame of states to actions, or to a (rows, actions) array of probabilities.

    Expressions and functions may read the latent type as the column ``type``.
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

    def probabilities(
        self,
        states: pd.DataFrame,
        labels: Sequence[Any],
        latent_type: int | None = None,
        *,
        ordered: bool = True,
    ) -> Floats:
        """π(a | s) as a (rows, actions) array. ``ordered`` says whether positions may stand for labels."""
        if latent_type is not None and TYPE_VARIABLE not in states:
            states = states.assign(**{TYPE_VARIABLE: latent_type})
        try:
            return self._probabilities(states, tuple(labels), ordered)
        except InputError as error:
            raise InputError(f"Policy {self.name!r}: {error}") from None

    def in_words(self, labels: Sequence[Any], *, ordered: bool = True, names: Sequence[str] = ()) -> str:
        """A sentence that names the action behind each number and each true or false.

        ``names`` are what to call the actions; by default their labels.
        """
        names = names or [str(label) for label in labels]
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
    return Policy(name, spec.spec if isinstance(spec, Policy) else spec)


def _apply(rule: Expression, states: pd.DataFrame, labels: tuple[Any, ...]) -> Any:
    if rule.columns == (rule.text,) and rule.text not in states and isinstance(labels[0], str):
        raise InputError(f"{rule.text!r} is no action or column. {suggest(rule.text, [*labels, *states])}")
    rule.require(states.columns)
    if TYPE_VARIABLE in rule.columns and TYPE_VARIABLE not in states:
        raise InputError("it names a type, but no types are fitted. Set n_types to 2 or more.")
    for name, text in rule.compared_text():
        dtype = states[name].dtype
        if isinstance(dtype, pd.CategoricalDtype) and text not in dtype.categories:
            raise InputError(f"column {name!r} never holds {text!r}. {suggest(text, dtype.categories)}")
    return rule.evaluate({name: np.asarray(states[name]) for name in rule.columns})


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
            f"the actions {list(labels)} have no order, so a position or a true/false rule is ambiguous. "
            f"Name the action ({labels[-1]!r} if ... else {labels[0]!r}), or list them in order as `actions`."
        )


def _one_hot(chosen: Any, labels: tuple[Any, ...], ordered: bool) -> Floats:
    if chosen.dtype == bool and 0 < chosen.sum() < len(chosen):  # most rules; hashing would take longer
        codes, values = chosen.view(np.int8), np.array([False, True])
    else:
        codes, values = pd.factorize(chosen, use_na_sentinel=False)
    positions = [_position(value, labels, ordered) for value in values.tolist()]
    return np.asarray(np.eye(len(labels))[np.array(positions, dtype=int)].take(codes, axis=0))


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
