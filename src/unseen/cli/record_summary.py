"""What a table holds about its true actions, in the sentences of `unseen check`."""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.transitions import Transitions


def summarise_record(log: Transitions, exact: bool, has_rates: bool) -> Iterator[str]:
    recorded = log.action.astype(np.intp)
    if log.propensity is not None:
        yield from _propensities(log, log.propensity)
    evidence = [*_compare("Validated rows", log.validated_action, recorded)]
    if log.second_record is not None:
        evidence += _compare("Second record", log.second_record, recorded)
    evidence += [f"Proxy {name}: in {count:,} steps." for name, count in log.proxies.count().items()]
    yield from evidence
    if exact:
        yield "The record is taken to be exact."
    elif has_rates:
        yield "The record may be wrong, at the given error rates."
    elif not evidence:
        yield (
            "The record may be wrong, and only the outcomes can tell how often. If it is exact, say "
            "`record: exact`; if not, a second record, a proxy or validated rows give a firmer answer."
        )


def _propensities(log: Transitions, propensity: Floats) -> Iterator[str]:
    known = ~np.isnan(propensity).any(axis=1)
    propensity, recorded = propensity[known], log.action[known].astype(np.intp)
    steps = "steps" if known.all() else f"the {known.sum():,} steps where it is known"
    for code, chances in enumerate(propensity.T if known.any() else ()):
        spread = f" on average, from {chances.min():.1%} to {chances.max():.1%}" if np.ptp(chances) else ""
        given = f"Propensity of {log.action_labels[code]!r}: {chances.mean():.1%}{spread}."
        yield f"{given} It is recorded in {np.mean(recorded == code):.1%} of {steps}."
    if impossible := int((propensity[np.arange(len(recorded)), recorded] == 0).sum()):
        yield f"In {impossible:,} steps the recorded action had no chance. Check the propensity."


def _compare(title: str, other: Ints, recorded: Ints) -> Iterator[str]:
    if (present := other >= 0).any():
        agreement = np.mean(other[present] == recorded[present])
        yield f"{title}: in {present.sum():,} steps, of which {agreement:.1%} agree with the record."
