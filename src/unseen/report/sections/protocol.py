"""The protocol of the target trial, as the data emulate it."""

import math

from unseen.evaluation.results import ONE_DECISION
from unseen.policy import parse_policy
from unseen.report.blocks import Section, Table, words
from unseen.report.comparisons import effect_of, named
from unseen.report.contrasts import EFFECTS, planned_pair
from unseen.report.hidden_confounder import is_randomised
from unseen.report.study import Study
from unseen.report.wording import listed

MOST_COVARIATES = 40


def protocol(study: Study) -> Section:
    given, policies = study.description.protocol, study.question.policies
    lines = {**_entry(study), "Assignment": _assignment(study)}
    lines |= {heading: text for heading, text in given.items() if heading not in lines}
    own = {**_estimand(study), "Causal contrast": causal_contrast(study), "Covariates": _covariates(study)}
    lines |= {heading: text for heading, text in own.items() if heading not in lines}
    lines["Assumptions"] = assumptions(study)
    strategies = [
        words("Strategy", policies),
        words(
            "Action" if study.terms.is_one_decision else "Action at each step",
            (strategy(study, name) for name in policies),
        ),
    ]
    blocks = [
        Table(
            "protocol",
            "The protocol.",
            [words("Item", lines), words("Definition", lines.values())],
            prose=True,
        ),
        Table("strategies", "The strategies, or policies, compared.", strategies, prose=True),
    ]
    return Section("protocol", "Protocol", blocks)


def _entry(study: Study) -> dict[str, str]:
    given, enrolment = study.description.protocol, study.log.enrolment
    lines: dict[str, str] = {
        heading: given[heading] for heading in ("Eligibility", "Time zero") if heading in given
    }
    if enrolment is None:
        return lines
    rules = listed((f"{name} ({rule})" for name, rule in enrolment.rules.items()), len(enrolment.rules))
    source = "" if study.exact else " Earlier treatment is read from the record."
    criteria = f"By what is known before a step's action: {rules}.{source}" if rules else "Every step."
    start = (
        "The first step at which all criteria are met."
        if enrolment.time_zero == "first"
        else "Every step at which all criteria are met starts a trial, and the trials are pooled."
    )
    counted = (
        f" The search begins at {lines['Time zero'][0].lower()}{lines['Time zero'][1:]}"
        if "Time zero" in lines
        else ""
    )
    return {"Eligibility": f"{lines.get('Eligibility', '')} {criteria}".strip(), "Time zero": start + counted}


def _assignment(study: Study) -> str:
    if is_randomised(study):
        return "At random, with known chances."
    return (
        "In the target trial, at random and unblinded. Here each eligible "
        f"{study.description.subject_noun} counts under every strategy from time zero, and treatment is "
        "taken to be random given the covariates."
    )


def _estimand(study: Study) -> dict[str, str]:
    evaluation, terms = study.evaluation, study.terms
    if evaluation.horizon is None:
        return {
            "Discount": f"γ = {evaluation.gamma:g} per step, an effective horizon of "
            f"{evaluation.total_weight:.3g} steps. The value is E Σ γᵗ Rₜ from time zero, not normalised."
        }
    is_cut = not evaluation.has_outcome and bool((study.log.step >= evaluation.horizon).any())
    return {
        "Follow-up": terms.following + " Later steps are not used." * is_cut,
        "Estimand": terms.definition,
    }


def causal_contrast(study: Study) -> str:
    first, second = planned_pair(study)
    measure = "a risk difference and a risk ratio" if study.terms.is_risk else "a difference in means"
    pair, effect = f"{named(first)} against {named(second)}", effect_of(study, first, second)
    if len(study.primary) == 2:
        text = f"The primary contrast is {pair}, as {measure}; any other is secondary."
    else:
        text = f"Each pair of strategies is compared, as is each with usual care, by {measure}."
    if effect == ONE_DECISION:
        return f"{text} There is one decision, and {EFFECTS[effect]}."
    subject = "The primary one" if len(study.primary) == 2 else f"That of {pair}"
    return f"{text} {subject} is the {effect} effect: {EFFECTS[effect]}." if effect else text


def covariate_names(study: Study) -> str:
    """A label may have commas of its own."""
    names = [study.variable_name(column) for column in study.log.state.columns]
    return "; ".join(names[:MOST_COVARIATES]) + f"; {len(names):,} in all" * (len(names) > MOST_COVARIATES)


def _covariates(study: Study) -> str:
    if not (names := covariate_names(study)):
        return "None, so the analysis is crude."
    when = "before the decision" if study.terms.is_one_decision else "before each step's action"
    return f"{names}. They are taken to be known {when}."


def assumptions(study: Study) -> str:
    lines = ["positivity", "consistency", *["no unmeasured confounding"] * (not is_randomised(study))]
    lines += ["censoring at random"] * study.has_losses
    markov = " The covariates and their summaries are taken to hold all that matters of the past."
    markov *= not study.terms.is_one_decision
    share = study.evaluation.outlasting
    shown = study.rule.share(share, study.episodes)
    some = "some" if math.isnan(shown) else f"{shown:.0%}"
    late = f" The data end before the horizon in {some} of the trials."
    late += " Later steps are taken to be like the last in the data."
    return f"Given the covariates, the estimates assume {listed(lines)}.{markov}{late * (share > 0)}"


def strategy(study: Study, name: str) -> str:
    """A policy's definition in the study's own words."""
    policy, log = parse_policy(name, study.question.policies[name]), study.log
    text = policy.in_words(log.action_labels, ordered=log.actions_ordered, names=study.actions)
    bound = " No one knows the type from the start, so this value is an upper bound."
    return text + bound * study.reads_type(name)
