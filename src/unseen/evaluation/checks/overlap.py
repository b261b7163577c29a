"""Does the log have what a policy would do, in the states that it would reach?"""

from collections.abc import Iterator
from functools import partial

from unseen.evaluation.checks.verdict import CheckResult, judge
from unseen.evaluation.inference.overlap import PooledOverlap

_judge = partial(
    judge,
    advice="Evaluate a policy closer to usual care, such as a shift of its odds or a rule whose value is "
    "sometimes `usual`. Or collect more subjects or, over several steps, look less far ahead.",
)


def overlap_checks(policy: str, overlap: PooledOverlap) -> Iterator[CheckResult]:
    yield _judge(
        "overlap.unsupported",
        "share of the policy's steps that the log hardly has",
        overlap.figures["unsupported_share"],
        passed="The log has the actions that this policy takes, in the states that it reaches.",
        failed=f"'{policy}' takes actions, or reaches states, that the log hardly has, "
        "so its value is a guess.",
    )
    yield _judge(
        "overlap.effective_transitions",
        "effective number of steps",
        overlap.figures["effective_size"],
        passed="The weights are spread over enough steps.",
        failed=f"A few heavily weighted steps decide the value of '{policy}'.",
    )
    yield _judge(
        "overlap.effective_subjects",
        "effective number of subjects",
        overlap.figures["effective_subjects"],
        passed="The weights are spread over enough subjects.",
        failed=f"A few subjects decide the value of '{policy}', too few for its interval to be trusted.",
    )
    yield _judge(
        "overlap.negative_weight",
        "share of the weight that is negative",
        overlap.figures["negative_share"],
        passed="The density ratio interpolates between logged states.",
        failed=f"'{policy}' leads away from the logged states, so its value is extrapolated.",
    )
    yield _judge(
        "overlap.added_penalty",
        "extra penalty needed for Q and the ratio to converge, per step",
        overlap.added_penalty,
        passed="Q and the density ratio converged with little or no extra penalty.",
        failed=f"Q or the density ratio of '{policy}' diverged until heavily shrunk, which biases the value.",
    )
    if overlap.effective_events is not None:
        yield _judge(
            "overlap.effective_events",
            "effective number of events, or of episodes without one",
            overlap.effective_events,
            passed="Enough events carry weight.",
            failed=f"The risk under '{policy}' rests on very few events, or very few episodes without one.",
            advice="Collect more subjects, follow them longer, or evaluate a policy closer to usual care.",
        )
    if overlap.worst_fold is not None:  # one small type's extreme weights hide in the pooled figures
        yield _judge(
            "overlap.type_weights",
            "size of a type's weights in its worst fold, over that in the others",
            overlap.worst_fold,
            passed="The density ratio is steady within every type.",
            failed=f"In one fold a type's weights for '{policy}' are extreme, and they decide its value.",
        )
