"""Policy expressions, such as ``sbp < 100 and age >= 60``: parsed from an allow-list, never executed.

Allowed: column names (in `backticks` if they are not plain words), numbers, quoted text, ``+ - * /``,
comparisons, ``in [...]``, ``and or not``, ``a if condition else b``, and ``abs min max missing``.
An eligibility rule may also read the past, by ``before(value, steps)`` and ``count(condition, steps)``.
A comparison with a missing value is false. Parsing imports no numerical library.
"""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from typing import Any

from unseen.errors import InputError, suggest

MAX_LENGTH = 4_000
MAX_DEPTH = 100
TYPE_VARIABLE, STEP_VARIABLE, USUAL_VARIABLE = "type", "step", "usual"
PREVIOUS_ACTION, STEPS_TREATED, STEPS_SINCE_CHANGE = PAST_VARIABLES = (
    "previous_action",
    "steps_treated",
    "steps_since_change",
)
KEYWORDS = (TYPE_VARIABLE, STEP_VARIABLE, USUAL_VARIABLE, *PAST_VARIABLES)
"""What a rule may read beside the state. A state column of the same name wins."""

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ARGUMENTS = {"abs": (1, 1), "missing": (1, 1), "min": (2, 100), "max": (2, 100)}
_OF_THE_PAST = ("before", "count")
# Quoted text, a name in backticks, or a word. Python would rewrite some letters of a word, such as µ.
_QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`|(\w+)""")


def lag_names(lags: Mapping[str, int]) -> list[str]:
    """The state columns that hold earlier values, as a rule names them."""
    return [f"{name}_lag{lag}" for name, count in lags.items() for lag in range(1, count + 1)]


def eligibility_rules(given: Any) -> "dict[str, Expression]":
    if not isinstance(given, Mapping) or not all(isinstance(own, str) for own in (*given, *given.values())):
        raise InputError(f"eligibility is {given!r}. Give rules by name, such as {{'adult': 'age >= 18'}}.")
    return {name: Expression(text, reads_past=True) for name, text in given.items()}


def eligibility_columns(given: Any, made: Collection[str] = ()) -> list[str]:
    """The table's columns that the rules read: all but our own variables, and the ``made`` ones."""
    ours = (STEP_VARIABLE, PREVIOUS_ACTION, STEPS_TREATED, *made)
    return [name for rule in eligibility_rules(given).values() for name in rule.columns if name not in ours]


class Expression:
    """A checked expression. It reads ``columns``, and the ``current_columns`` not only in the past."""

    def __init__(self, text: str, reads_past: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"The expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
        self.text = text
        self.columns: tuple[str, ...] = ()
        self.current_columns: tuple[str, ...] = ()
        self._reads_past = reads_past
        self._aliases: dict[str, str] = {}
        try:
            self._tree = ast.parse(
                _QUOTED.sub(self._alias, text).strip().replace("\n", " "), mode="eval"
            ).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"Cannot read the expression {text!r}. Write it like: sbp < 100 and `heart rate` >= 90"
            ) from None
        self._check(self._tree, 0)

    def require(self, columns: Iterable[str]) -> None:
        """Refuse an expression that reads anything but ``columns`` and the `KEYWORDS`."""
        known = list(columns)
        for name in self.columns:
            if name not in known and name not in KEYWORDS:
                raise InputError(f"{name!r} in {self.text!r} is not a state column. {suggest(name, known)}")
        reads = sum(map(_is_usual, ast.walk(self._tree)))
        if USUAL_VARIABLE not in known and reads > sum(map(_is_usual, _branches(self._tree))):
            raise InputError(
                f"{self.text!r} computes with usual, which can only be a rule's value. "
                "Write it like: 1 if lactate > 4 else usual"
            )

    def evaluate(self, values: Mapping[str, Any], past: Any = None) -> Any:
        """The expression's value, for columns given as arrays. The methods of ``past`` look back."""
        import numpy as np

        for name, text in self._compared_text():
            levels = getattr(getattr(values.get(name), "dtype", None), "categories", None)
            if levels is not None and text not in levels:
                raise InputError(f"column {name!r} never holds {text!r}. {suggest(text, levels)}")
        arrays = {name: np.asarray(own) if hasattr(own, "dtype") else own for name, own in values.items()}
        try:
            with np.errstate(all="ignore"):
                return self._value(self._tree, arrays, past)
        except (TypeError, OverflowError):
            raise InputError(
                f"{self.text!r} mixes text and numbers. Compare text columns with quoted text, by == or in."
            ) from None

    def holds(self, values: Mapping[str, Any], past: Any = None) -> Any:
        """Where it is true. It must be a condition, or have no other numbers than 0 and 1."""
        import numpy as np

        if (
            _is_text(found := self.evaluate(values, past))
            or (np.nan_to_num(1.0 * found) * (found != 1)).any()
        ):
            raise InputError(
                f"{self.text!r} is not true or false. Compare it with something, as in age >= 18."
            )
        return found == 1

    def _alias(self, match: re.Match[str]) -> str:
        if match[1] or (match[3] and match[3].isascii()):
            return match[0]
        alias = f"_quoted_{len(self._aliases)}_"
        self._aliases[alias] = match[2] or match[3]
        return f" {alias} "

    def _check(self, node: ast.expr, depth: int, is_past: bool = False) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"The expression is nested more than {MAX_DEPTH} deep. Simplify it.")
        children: list[ast.expr] = []
        match node:
            case ast.Constant(value=int() | float() | str()):
                pass
            case ast.Name(id=name):
                self.columns = tuple(dict.fromkeys((*self.columns, name := self._aliases.get(name, name))))
                self.current_columns += () if is_past else (name,)
            case ast.BoolOp(values=children):
                pass
            case ast.UnaryOp(op=ast.Not() | ast.USub() | ast.UAdd()):
                children = [node.operand]
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                children = [node.left, node.right]
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.List(elts) | ast.Tuple(elts)]):
                children = [node.left, *elts]
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                children = [node.left, *node.comparators]
            case ast.IfExp():
                children = [node.test, node.body, node.orelse]
            case ast.Call(func=ast.Name(id=name), args=children, keywords=[]) if name in _ARGUMENTS:
                if not _ARGUMENTS[name][0] <= len(children) <= _ARGUMENTS[name][1]:
                    raise InputError(f"{name}() has the wrong number of arguments in {self.text!r}.")
            case ast.Call(func=ast.Name(id=name), args=[*children], keywords=[]) if name in _OF_THE_PAST:
                self._check_look_back(name, children)
                is_past = True
            case _:
                raise InputError(
                    f"{self.text!r} is not allowed as a rule. Use columns, numbers, quoted text, + - * /, "
                    "comparisons, in, and, or, not, if-else, abs, min, max and missing."
                )
        for child in children:
            self._check(child, depth + 1, is_past)

    def _check_look_back(self, name: str, arguments: list[ast.expr]) -> None:
        if not self._reads_past:
            raise InputError(
                f"Only an eligibility rule has {name}(). In {self.text!r}, read lags, previous_action or "
                "steps_treated."
            )
        match arguments:
            case [_]:
                pass
            case [_, ast.Constant(value=int(steps))] if 0 < steps < 2**31:
                pass
            case _:
                raise InputError(
                    f"In {self.text!r}, {name}() takes a value and, if you like, a whole number of steps "
                    f"from 1, as in {name}(treated, 4)."
                )

    def _value(self, node: ast.expr, values: Mapping[str, Any], past: Any) -> Any:
        import numpy as np
        import pandas as pd

        def of(child: ast.expr) -> Any:
            return self._value(child, values, past)

        def number(child: ast.expr) -> Any:
            if _is_text(value := of(child)):
                raise TypeError
            return np.asarray(value, dtype=float)

        def truth(child: ast.expr) -> Any:
            return np.abs(number(child)) > 0  # a missing value is false

        def compare(op: type, left: Any, right: Any) -> Any:
            if _is_text(left) != _is_text(right) or (_is_text(left) and op not in (ast.Eq, ast.NotEq)):
                raise TypeError
            return _COMPARISONS[op](left, right) & np.asarray(pd.notna(left)) & np.asarray(pd.notna(right))

        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return values[self._aliases.get(node.id, node.id)]
            case ast.BoolOp():
                join = np.logical_and if isinstance(node.op, ast.And) else np.logical_or
                return reduce(join, map(truth, node.values))
            case ast.UnaryOp(op=ast.Not()):
                return np.logical_not(truth(node.operand))
            case ast.UnaryOp():
                return number(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
            case ast.BinOp():
                return _ARITHMETIC[type(node.op)](number(node.left), number(node.right))
            case ast.Compare(
                ops=[ast.In() | ast.NotIn() as op], comparators=[ast.List(elts) | ast.Tuple(elts)]
            ):
                left = of(node.left)
                inside = reduce(np.logical_or, (compare(ast.Eq, left, of(item)) for item in elts), np.False_)
                return inside if isinstance(op, ast.In) else ~inside & np.asarray(pd.notna(left))
            case ast.Compare():
                terms = [of(term) for term in (node.left, *node.comparators)]
                pairs = zip(node.ops, terms, terms[1:], strict=False)
                return reduce(np.logical_and, (compare(type(op), left, right) for op, left, right in pairs))
            case ast.IfExp():
                return np.where(truth(node.test), of(node.body), of(node.orelse))
            case ast.Call(func=ast.Name(id="missing")):
                return np.asarray(pd.isna(of(node.args[0])))
            case ast.Call(func=ast.Name(id="before"), args=[value, *steps]):
                earlier = own if _is_text(own := of(value)) else np.asarray(own, dtype=float)
                return past.before(earlier, of(steps[0]) if steps else None)
            case ast.Call(func=ast.Name(id="count"), args=[condition, *steps]):
                return past.count(number(condition), of(steps[0]) if steps else None)
            case ast.Call(func=ast.Name(id="abs")):
                return np.abs(number(node.args[0]))
            case ast.Call(func=ast.Name(id=name)):
                return reduce(np.minimum if name == "min" else np.maximum, map(number, node.args))
        raise AssertionError("unreachable: _check admits nothing else")

    def outcomes(self) -> list[Any]:
        """The constants that its value can be. None stands for a number that is computed or read."""

        def of(node: ast.expr) -> list[Any]:
            match node:
                case ast.Constant():
                    return [node.value]
                case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                    return [True, False]
                case ast.Call(func=ast.Name(id="missing")):
                    return [True, False]
            return [None]

        return [outcome for node in _branches(self._tree) if not _is_usual(node) for outcome in of(node)]

    def _compared_text(self) -> list[tuple[str, str]]:
        """Each (column, quoted text) pair that is compared, so that a misspelt level can be refused."""
        pairs = []
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Compare):
                sides = [node.left, *node.comparators]
                items = [item for side in sides for item in getattr(side, "elts", [side])]
                sides = [n.args[0] if _is_before(n) else n for n in sides]  # type: ignore[attr-defined]
                names = [self._aliases.get(n.id, n.id) for n in sides if isinstance(n, ast.Name)]
                texts = [n.value for n in items if isinstance(n, ast.Constant) and isinstance(n.value, str)]
                pairs += [(name, text) for name in names for text in texts]
        return pairs


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or getattr(getattr(value, "dtype", None), "kind", "") in ("O", "U")


def _branches(node: ast.expr) -> list[ast.expr]:
    """The parts of which one is the expression's value."""
    return _branches(node.body) + _branches(node.orelse) if isinstance(node, ast.IfExp) else [node]


def _is_before(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "before"


def _is_usual(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == USUAL_VARIABLE
