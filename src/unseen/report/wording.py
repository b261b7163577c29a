"""How numbers, lists and methods are written."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from unseen.disclosure import LEAST_HOST, WITHHELD, Group, Rule

MISSING = "n/a"

IF_EXACT = "If exact"
"""Stands where an estimator's name would, for the values that suppose an exact record."""

ESTIMATOR_NAMES = {
    "lure": "LURE",
    "posterior": "latent-class",
    "corrected": "misclassification-corrected",
    "drl": "doubly robust",
    "fqe": "g-computation",
    "mis": "marginal IPW",
    "sis": "cumulative IPW",
    "lstd": "least-squares TD",
}

ESTIMATOR_MEANINGS = {
    "lure": "treats the true action as hidden, and recovers it from the record and from the action's traces "
    "(Bian, Zhou and Cui, arXiv:2607.25241; the shrunk bridges and the separate proxy are our extensions)",
    "posterior": "weights each step by the fitted probability of each true action and latent type, so it "
    "leans more on the model than LURE does (our extension)",
    "corrected": "allows for misclassification: by two-phase sampling where charts were validated (Robins, "
    "Rotnitzky and Zhao, 1994), and otherwise at error rates that are stated or learned (our extension)",
    "drl": "is the augmented inverse probability weighted one, or double reinforcement learning",
    "fqe": "iterates outcome regressions, as fitted Q evaluation does",
    "mis": "weights by the ratio of the states' densities",
    "sis": "weights by the product of the inverse propensities",
    "lstd": "solves a linear model of temporal differences",
}

VERDICT_MEANINGS = {
    "supported": "No check objected. That is not proof: some faults leave no trace in the data.",
    "weak": "A check raised a doubt. Treat the estimate as a lead to follow up.",
    "violated": "An assumption fails in these data. Do not use the estimate or its interval.",
    "naive": "Takes the record as true, so it is biased where the record is wrong. Shown for comparison.",
}


def _minus(text: str) -> str:
    return text.replace("-", "−")


@dataclass(frozen=True)
class Scale:
    """A number of decimals that suits the standard errors."""

    decimals: int = 2
    factor: ClassVar[float] = 1.0
    """From a value to what is written or drawn."""

    @classmethod
    def for_errors(cls, errors: Iterable[float]) -> Self:
        """Two significant digits of a typical margin of error. Wild errors do not count."""
        usable = sorted(cls.factor * error for error in errors if 0 < error < math.inf)
        if not usable:
            return cls()
        return cls(max(0, 1 - math.floor(math.log10(2 * usable[(len(usable) - 1) // 4]))))

    def number(self, value: float, *, signed: bool = False) -> str:
        if math.isnan(value):
            return MISSING
        if math.isinf(value):
            return "∞" if value > 0 else "−∞"
        sign = "+" if signed else ""
        if self.decimals > 6 or abs(value) >= 10.0 ** (
            9 if self.decimals == 0 else max(1, 7 - self.decimals)
        ):
            return _minus(f"{value:{sign}.3g}")
        return _minus(f"{value:{sign}z,.{self.decimals}f}")

    def estimate(self, *ends: float, signed: bool = False) -> str:
        """One number, or the two ends of a range."""
        return " to ".join(dict.fromkeys(self.number(end, signed=signed) for end in ends))

    def interval(self, *numbers: float, signed: bool = False) -> str:
        """An `estimate`, and then its lower and upper bounds."""
        *ends, lower, upper = numbers
        if not math.isfinite(ends[0]):
            return "no estimate"
        return f"{self.estimate(*ends, signed=signed)} ({self.number(lower)} to {self.number(upper)})"


@dataclass(frozen=True)
class RiskScale(Scale):
    """A risk is a percentage. A ``signed`` number is a difference, in percentage points."""

    decimals: int = 1
    factor: ClassVar[float] = 100.0

    def number(self, value: float, *, signed: bool = False) -> str:
        text = Scale(self.decimals).number(self.factor * value, signed=signed)
        return text + "%" * (math.isfinite(value) and not signed)

    def interval(self, *numbers: float, signed: bool = False) -> str:
        if not signed:
            return super().interval(*numbers)
        points = (self.factor * number for number in numbers)
        return Scale(self.decimals).interval(*points, signed=True)


def with_unit(label: str, unit: str) -> str:
    """For a heading or an axis."""
    return f"{label} ({unit})" if unit else label


def figure(value: float) -> str:
    """Three significant digits, for a number that has no standard error."""
    if not math.isfinite(value):
        return Scale().number(value)
    return _minus(f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:z.3g}")


def percent(share: float, *, exact: bool = False) -> str:
    """A share that is nearly none or nearly all keeps a decimal, so that it never reads as either."""
    if not math.isfinite(share):
        return MISSING
    if exact:
        return f"{100 * share:.4g}%"
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return _minus(f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:z.0%}")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(shown: int | None) -> str:
    return WITHHELD if shown is None else f"{shown:,}"


def with_shares(rule: Rule, groups: Sequence[Group]) -> list[str]:
    """Each of the groups that make up a total, as "n (%)"."""
    return shares_of(rule, rule.counts(groups), rule.rounded(sum(group.size for group in groups)))


def shares_of(rule: Rule, counts: Sequence[int | None], whole: int) -> list[str]:
    """Percentages of the counts as shown tell nothing more. Those of a small whole would mislead."""
    if rule.unit > 1 and whole < LEAST_HOST:
        return list(map(number, counts))
    if None not in counts or sum(filter(None, counts)) > whole:
        whole = sum(filter(None, counts))

    def share(n: int) -> str:
        return "nearly all" if n == whole and None in counts else percent(n / whole)

    return [f"{n:,} ({share(n)})" if n else number(n) for n in counts]


def listed(items: Iterable[str], most: int = 6) -> str:
    """Join as "a, b and c", and count whatever is beyond ``most``."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def type_name(kind: int) -> str:
    """Numbered as in ``types.parquet`` and in policies."""
    return f"Type {kind}"


def quoted(name: str) -> str:
    """A user's name for something, set apart from the sentence around it."""
    return f"“{name}”"


def plain(advice: str) -> str:
    """Advice names settings in backticks, which suit a terminal and not a page."""
    return re.sub("`([^`]*)`", r"“\1”", advice)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves acronyms alone."""
    return text[:1].upper() + text[1:]
