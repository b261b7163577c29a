"""What may be asked of the sepsis study, and what is asked by default. Light: `config` imports it."""

from collections.abc import Sequence

from unseen.errors import InputError, suggest
from unseen.sources.sepsis.release import Release
from unseen.sources.sepsis.settings import SurrogateSettings

DEFAULT_POLICIES: dict[str, dict[str, int | str]] = {
    "fluid": {"Always IV": 1, "No IV": 0, "SOFA-tailored": "sofa >= 3"},  # the LURE paper's
    "vasopressor": {"Always vasopressor": 1, "No vasopressor": 0, "SOFA-tailored": "sofa >= 3"},
}


def has_second_record(release: Release, surrogate: SurrogateSettings) -> bool:
    return bool(release.second_record) and surrogate.second_record


def check_source(release: Release, surrogate: SurrogateSettings, *, simulated: bool) -> None:
    if surrogate.mode == "as_charted" and release.no_history:
        raise InputError(
            f"surrogate.mode 'as_charted' needs the chart as it stood, but {release.no_history}. "
            "Use mode 'final'."
        )
    if simulated and surrogate.treatment != "fluid":
        raise InputError("the simulated hospital gives no vasopressors. Set source, or remove treatment.")


def check_question(
    surrogate: SurrogateSettings,
    higher_is_better: bool | None,
    gamma: float | None,
    rate_tables: Sequence[Sequence[Sequence[float]]],
) -> None:
    n_actions, is_death = len(surrogate.actions), surrogate.outcome != "sofa"
    if higher_is_better:
        cost = "death" if is_death else "SOFA"
        raise InputError(f"higher_is_better is true, but {cost} is a cost. Remove the key.")
    if is_death and gamma not in (None, 1):
        raise InputError(f"gamma is {gamma:g}, but a risk of death is not discounted. Remove the key.")
    if any({len(table), *map(len, table)} != {n_actions} for table in rate_tables):
        raise InputError(f"error_rates must have {n_actions} rows of {n_actions}, one per action.")


def check_fixed_policy(
    surrogate: SurrogateSettings, action: float | str | None, probabilities: object
) -> None:
    """A policy that is one action, or one chance for each."""
    actions = surrogate.actions
    if action is not None and float(action) not in actions:
        raise InputError(f"there is no action {action}. {suggest(action, actions)}")
    if probabilities and not (isinstance(probabilities, tuple) and len(probabilities) == len(actions)):
        raise InputError(f"probabilities must be a list of {len(actions)}, one per action.")
