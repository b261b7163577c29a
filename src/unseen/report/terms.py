"""What a value is, in words that are true of the question that was asked."""

from dataclasses import dataclass

from unseen.description import StudyDescription
from unseen.evaluation.results import Evaluation
from unseen.report.wording import count, quoted


@dataclass(frozen=True, eq=False)
class Terms:
    description: StudyDescription
    evaluation: Evaluation
    has_rewards: bool
    """Whether steps earn anything besides an outcome."""
    has_later_steps: bool
    """Whether the log goes on after an episode's first decision."""
    is_sequential: bool = False
    """Whether each episode is one of a subject's trials."""

    @property
    def is_risk(self) -> bool:
        """A discounted chance is no risk."""
        return self.evaluation.is_risk and self.evaluation.total_weight == self.evaluation.horizon

    @property
    def is_one_decision(self) -> bool:
        return self.evaluation.horizon == 1

    @property
    def is_sum(self) -> bool:
        """Whether a value adds up rewards of several steps, and nothing else, so that it has an average."""
        return self.evaluation.total_weight > 1 and not (self.is_risk or self.evaluation.has_outcome)

    @property
    def is_discounted(self) -> bool:
        return self.is_sum and self.evaluation.gamma < 1

    @property
    def step(self) -> str:
        """What to call a row of the log."""
        return "decision" if self.is_one_decision else "step"

    @property
    def episode(self) -> str:
        """The subject's noun, if each has just one."""
        is_one_each = self.evaluation.counts["episodes"] == self.evaluation.counts["subjects"]
        return self.description.subject_noun if is_one_each else self.episode_noun

    @property
    def episode_noun(self) -> str:
        return "person-trial" if self.is_sequential else self.description.episode_noun

    @property
    def outcome(self) -> str:
        """A column's name is quoted, which makes a noun of any word."""
        name = self.description.outcome
        return quoted(name) if self.description.outcome_is_column else name

    @property
    def value(self) -> str:
        """A noun phrase that may follow "a"."""
        if self.is_risk:
            event = self.outcome.removeprefix("risk of ").removeprefix("chance of ")
            return f"{'risk' if self.description.lower_is_better else 'chance'} of {event}"
        if self.is_discounted:
            return f"discounted {self.outcome}"
        adds_up = self.is_sum or (self.evaluation.has_outcome and self.has_rewards)
        return f"{'total' if adds_up else 'mean'} {self.outcome}"

    @property
    def judged_by(self) -> str:
        """What the best policy has most or least of. A sum and its average rank policies alike."""
        if not self.is_sum:
            return self.value
        return f"average {self.outcome}" if self.description.outcome_is_column else self.outcome

    @property
    def average(self) -> str:
        return "weighted average" if self.is_discounted else "average"

    @property
    def unit(self) -> str:
        return "%" if self.is_risk else self.description.outcome_unit

    @property
    def difference_unit(self) -> str:
        return "percentage points" if self.is_risk else self.description.outcome_unit

    @property
    def span(self) -> str:
        """The horizon, in time if the length of a step is known."""
        assert self.evaluation.horizon is not None
        if (length := self.description.step_length) is None:
            return count(self.evaluation.horizon, "step")
        time = length * self.evaluation.horizon
        return f"{time:,.10g} {self.description.time_unit}{'' if time == 1 else 's'}"

    @property
    def when(self) -> str:
        """To follow a value, with its leading space. An outcome is measured in its own time."""
        is_all_there_is = self.is_one_decision and not self.has_later_steps
        if self.evaluation.horizon is None or self.evaluation.has_outcome or is_all_there_is:
            return ""
        return f" {'within' if self.is_risk else 'over' if self.is_sum else 'after'} {self.span}"

    @property
    def title(self) -> str:
        treatment = self.description.treatment
        return self.description.title or (f"Policies for {treatment}" if treatment else "Policies compared")

    @property
    def question(self) -> str:
        treatment = f" for {self.description.treatment}" if self.description.treatment else ""
        what = f"{self.average} {self.outcome} per step" if self.is_sum else self.value
        asked = f"What would the {what}{self.when} have been under each policy{treatment}?"
        return self.description.question or asked

    @property
    def following(self) -> str:
        """For how long policies are followed. Empty if for ever."""
        if self.evaluation.horizon is None:
            return ""
        after = ", and usual care after that" * (self.evaluation.has_outcome and self.has_later_steps)
        if self.is_one_decision:
            return f"A policy makes one decision per {self.episode}{after}."
        steps = f" ({self.evaluation.horizon:,} steps)" if self.description.step_length else ""
        return f"Each policy is followed for {self.span}{steps}{after}."

    @property
    def definition(self) -> str:
        """A policy's value, for a reader who has seen none of the above."""
        gamma = self.evaluation.gamma
        if self.is_risk:
            return (
                f"A policy's value is the {self.value}{self.when}, had it been used for every {self.episode}."
            )
        if self.evaluation.has_outcome and self.has_rewards:
            return "A policy's value is the expected sum of the steps' rewards and of the final outcome."
        if not self.is_sum:
            first = " after the first step" * (self.evaluation.horizon is None)
            return f"A policy's value is the expected {self.outcome}{first}{self.when}."
        counting = f", each step counting {gamma:g} times the one before" * self.is_discounted
        return (
            f"A policy's value is the expected sum of {self.outcome}{self.when or ' over all future steps'}"
            f"{counting}. Divide by {self.evaluation.total_weight:.4g} for the {self.average} per step."
        )
