"""The parts of a table's columns, found in turn: the rows, the action, the outcome and the state."""

from unseen.cli.answers import Open
from unseen.cli.proposal import Proposal, cdisc_end
from unseen.cli.proposed_outcome import find_outcome
from unseen.sources.table.foresight import is_row_number
from unseen.sources.table.layout import Episodes, next_states
from unseen.transitions.action_labels import MAX_ACTIONS

STATE = "Which columns were known before the action, and may have driven it?"


def fill_in(found: Proposal) -> None:
    table, levels = _find_rows(found), found.contents.levels
    few = sorted((name for name in found.free if 1 < levels(name) <= MAX_ACTIONS), key=levels)
    action = found.answers.column("action", "Which column is the treatment?", few, found.named("action", few))
    found.roles["action"] = action
    if table is None:
        found.roles |= {
            "reward": Open("Which column is the outcome?", found.free),
            "state": Open(STATE, found.free),
        }
        return
    find_outcome(found, table)
    if "period" in found.roles or (isinstance(action, str) and table.course(action)):
        found.roles["previous_action"] = True
    _find_state(found, table)


def _find_rows(found: Proposal) -> Episodes | None:
    """None if the subject or the time is open."""
    contents, answers = found.contents, found.answers
    ids = [name for name in contents.ids() if name in found.free]
    named = found.named("subject", ids)
    if not named and "subject" not in answers.given and (not ids or cdisc_end(contents)):
        return Episodes(contents, [], None)
    question, each = "Which column says who a row is about?", "if each row is another subject"
    if (subject := answers.column("subject", question, ids, named, each)) is None:
        return Episodes(contents, [], None)
    found.roles["subject"] = subject
    if isinstance(subject, Open):
        found.roles["time"] = Open("Which is a row's time, if subjects have several?", found.free)
        return None
    if contents.is_key(subject):
        return Episodes(contents, [subject], None)

    varies = contents.frame[found.free].groupby(contents.frame[subject], observed=True).nunique().max() > 1
    clocks = [name for name in found.free if varies[name] and not is_row_number(contents.frame[name])]
    clocks = [name for name in clocks if contents.times(name) is not None]
    fitting = [name for name in clocks if contents.is_key(subject, name)]
    named = found.named("time", fitting if any(found.named("time", [own]) for own in fitting) else clocks)
    time = answers.column(
        "time", "Which column is a row's time?", list(dict.fromkeys(fitting + clocks)), named
    )
    found.roles["time"] = time
    if not isinstance(time, str):
        return None
    apart = [] if time in fitting else [name for name in found.free if contents.is_key(subject, time, name)]
    if (apart := [name for name in apart if name in ids]) or "episode" in answers.given:
        question = "A subject's times repeat. Which column tells apart their episodes?"
        episode = found.roles["episode"] = answers.column(
            "episode", question, apart, none="if they are slips"
        )
        if isinstance(episode, Open):
            return None
        return Episodes(contents, [subject, *filter(None, [episode])], time)
    return Episodes(contents, [subject], time)


def _find_state(found: Proposal, table: Episodes) -> None:
    free = found.free
    found.unused = table.not_state(free, found.settled) | found.unused
    fit = [name for name in free if name not in found.unused]
    state: list[str] | Open = fit
    if "state" in found.answers.given or table.is_last.all():  # only repeated rows show what is known later
        state = found.answers.columns("state", STATE, fit, none="for a crude analysis")
    # Some keys have a meaning when they are empty. The state has none, so the study cannot run on a guess.
    if len(found.settled) < len(found.roles) and isinstance(state, list):
        state = Open(STATE, state)
    found.roles["state"] = state
    if not isinstance(state, Open) and table.time and "period" not in found.roles:
        found.roles["next_state"] = next_states(state, list(found.unused))
    found.unused = {name: reason for name, reason in found.unused.items() if name in found.free}
