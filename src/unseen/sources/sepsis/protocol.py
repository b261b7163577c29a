"""The sepsis study's protocol, in words."""

from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.variables import DEATHS, MEASUREMENTS


def protocol(c: CohortSettings, s: SurrogateSettings, second_record: str) -> dict[str, str]:
    """``second_record`` is its name, if the study uses one."""
    values = "measured in the window" if s.proxy_values == "fresh" else "carried forward to the window's end"
    proxies = ", ".join(MEASUREMENTS[name] for name in s.proxies)
    return {
        **_cohort(c, s),
        "Action": _action(s),
        "Record": _record(s, second_record),
        "Proxy": f"{proxies}: the last value {values}." if proxies else "None.",
        **(_sofa(c, s) if s.outcome == "sofa" else _death(s)),
    }


def _cohort(c: CohortSettings, s: SurrogateSettings) -> dict[str, str]:
    onset = "the culture's time" if c.onset == "culture" else "the earlier of culture and antibiotic"
    early = "are fitted too, although they are" if s.before_time_zero else "are not fitted, because they are"
    screens = "counts" if c.screening_cultures else "does not count"
    baseline = (
        "Sepsis-3 asks for a rise in SOFA, and the baseline is taken as zero, so chronic organ dysfunction "
        "counts as acute."
        if c.sofa_baseline == "zero"
        else "Only points above each organ's baseline count. That is the score of the best creatinine, "
        "bilirubin or platelet count in the year before this period, and zero for other organs or with no "
        "such result."
    )
    dated = (
        "the end of its day"
        if c.dated_events == "end_of_day"
        else "the start of its day, so time zero can precede it, which selects on the future"
    )
    return {
        "Eligibility": f"ICU stays of patients aged {c.min_age:g} or more, with Sepsis-3. Infection is "
        f"suspected at a culture with an antibiotic up to {c.antibiotic_after_hours:g} h later "
        f"({c.antibiotic_after_date_hours:g} h if the culture has only a date) or up to "
        f"{c.antibiotic_before_hours:g} h earlier, in the same admission. A screen for carriage "
        f"{screens} as a culture. Onset is {onset}, for the earliest "
        f"suspicion with a 24-hour SOFA of at least {c.sofa_threshold} between {c.sofa_before_hours:g} h "
        f"before and {c.sofa_after_hours:g} h after. {baseline}",
        "Time zero": "The first step at which the culture, the antibiotic and the SOFA criterion have all "
        f"happened. An event with only a date counts from {dated}. "
        f"Earlier steps {early} selected on the future.",
        "Steps": f"A decision every {c.step_hours} h inside the ICU stay, from {c.hours_before:g} h before "
        f"onset to {c.hours_after:g} h after. The state holds only what was measured by then. Vital signs "
        f"are carried forward for {c.vital_hold_hours:g} h, and laboratory values for "
        f"{c.lab_hold_hours:g} h.",
    }


def _action(s: SurrogateSettings) -> str:
    if s.treatment == "vasopressor":
        return (
            "Whether norepinephrine, epinephrine, dopamine, phenylephrine, vasopressin or angiotensin is "
            "infused at any time in the window up to the next decision. Single pushes do not count."
        )
    return (
        "The volume of IV crystalloid and colloid in the window up to the next decision: "
        f"{', or '.join(s.action_names)}. A bag with electrolytes or vitamins counts. Blood, nutrition and "
        "drug carriers do not. A window that the stay's end cuts short is judged by its rate of fluid."
    )


def _record(s: SurrogateSettings, second_record: str) -> str:
    record = {
        "final": "The finished chart.",
        "as_charted": "The chart as it stood at the end of each window. The state holds only what had been "
        "entered by the decision. The outcome comes from the finished chart.",
        "flip": f"The finished chart with planted errors: {s.miss_rate:.1%} of doses are recorded one "
        f"level too low, and {s.false_record_rate:.1%} of windows below the top level one level too high.",
    }[s.mode]
    if s.checked_share:
        record += f" A random {s.checked_share:.0%} of windows are validated against the finished chart."
    if second_record:
        record += (
            f" The second record is {second_record}, in the windows that it covers whole. Elsewhere it is "
            "missing, and not zero."
        )
    return record


def _sofa(c: CohortSettings, s: SurrogateSettings) -> dict[str, str]:
    when = "end" if s.reward == "next_sofa" else "start"
    without_drugs = (
        " Circulation is scored by mean pressure alone, since SOFA would count the treatment itself."
    )
    hours = c.death_after_discharge_hours
    soon = f", in the ICU or within {hours:g} h of leaving it," if hours else " in the ICU"
    return {
        "Outcome": f"SOFA from the latest values at the {when} of each window."
        f"{without_drugs * (s.treatment == 'vasopressor')} Lower is better.",
        "How episodes end": f"Death{soon} costs {s.death_cost:g} at every later step, and any other "
        f"discharge from the ICU costs {s.discharge_cost:g}. The end of the study's last window ends the "
        "observation, and not the episode.",
    }


def _death(s: SurrogateSettings) -> dict[str, str]:
    start = "the stay's first step, even where time zero is later" if s.selects_steps else "time zero"
    counted = (
        "Death in the admission that holds the ICU stay."
        if s.outcome == "death_in_hospital"
        else f"{DEATHS[s.outcome][1].capitalize()} from {start}, in hospital or after it. Days are "
        "calendar days, because a death after discharge has only a date."
    )
    return {
        "Outcome": f"{counted} Lower is better.",
        "How episodes end": "A policy is followed until its horizon, the study's last window or the end of "
        "the ICU stay, whichever is first. Usual care follows, and deaths under it count.",
    }
