"""What a table holds about its true actions, in the sentences of `unseen check`."""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Ints
from unseen.transitions import Transitions


def summarise_record(log: Transitions, exact: bool, has_rates: bool) -> Iterator[str]:
    recorded = log.action.astype(np.intp)
    if log.propensity is not None:
        shares = np.bincount(recorded, minlength=log.n_actions) / len(log)
        for label, chances, share in zip(log.action_labels, log.propensity.T, shares, strict=True):
            spread = (
                f" on average, from {chances.min():.1%} to {chances.max():.1%}" if np.ptp(chances) else ""
            )
            known = f"Propensity of {label!r}: {chances.mean():.1%}{spread}."
            yield f"{known} It is recorded in {share:.1%} of steps."
        if impossible := int((log.propensity[np.arange(len(log)), recorded] == 0).sum()):
            yield f"In {impossible:,} steps the recorded action had no chance. Check the propensity."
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


def _compare(title: str, other: Ints, recorded: Ints) -> Iterator[str]:
    if (present := other >= 0).any():
        agreement = np.mean(other[present] == recorded[present])
        yield f"{title}: in {present.sum():,} steps, of which {agreement:.1%} agree with the record."
