"""The config.yaml of a user's table: what was settled, and for the rest the question and its candidates."""

import json
from dataclasses import dataclass
from typing import Any

from unseen.cli.answers import Open
from unseen.cli.record import RecordKnowledge
from unseen.config_policies import is_comparison

TEMPLATE = """\
source: table  # results go to results/table, unless `study` gives another name
data: {data}

# Read these: no check can tell a wrong choice.
columns:
{columns}

{question}

# A policy is an action, a rule whose value is an action, or `probabilities` with one for each action.
policies:
{policies}

{table}
"""
MEANINGS = {
    "subject": "who",
    "episode": "one of a subject's episodes",
    "time": "when",
    "state": "known before the action, with all that drove its choice",
    "next_state": "the state after the action",
    "action": "what the record says was done",
    "reward": "the outcome that followed the action",
    "outcome": "measured once, after the last action; empty if it was lost",
    "terminal": "flags a row whose step truly ends the episode",
    "follow_up_end": "when follow-up ended",
    "status": "how it ended",
    "event": "the status whose risk is asked for",
    "competing": "ends an episode without the event",
    "censored": "only ends its observation",
    "period": "the length of a step, in the time's units (days, for dates)",
    "previous_action": "treatment is assigned or started once, so the state must hold it",
    "validated_action": "the true action where it was checked, and empty elsewhere",
    "second_record": "another system's record of the action; may be empty",
    "proxies": "other traces of the action, in neither state nor reward",
    "propensity": "a trial's known chance of the second action: a number or a column",
    "terminal_reward": "the reward of every step after a true end",
}
ONE_OR_SEVERAL = ("terminal", "event", "competing", "censored")
OF_THE_RECORD = {"validated_action": "checked", "second_record": "pharmacy", "proxies": "[level]"}
TABLE_EXAMPLE = """\
# Needed only if `unseen check` finds the file ambiguous.
# table:
#   date_order: day_first
#   decimal: ","
#   missing: [-999]"""


def quoted(value: object) -> str:
    """JSON is YAML, and keeps any name text."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)


@dataclass(frozen=True)
class TableConfig:
    columns: dict[str, Any]
    table: dict[str, Any]
    unused: dict[str, str]
    actions: tuple[Any, ...]
    horizon: int | None
    known: RecordKnowledge

    @property
    def open(self) -> list[str]:
        where = self.table.get("where", {})
        return [key for key, value in (self.columns | where).items() if isinstance(value, Open)]

    def column_lines(self) -> list[str]:
        keys = [key for key in MEANINGS | self.columns if key in self.columns]
        shown = (key for key in keys if self.columns[key] not in (None, [], ()) or key == "state")
        return [f"  {_line(key, self.columns[key])}" for key in shown]

    def text(self, data: str) -> str:
        examples = {"propensity": "0.5"} | ({} if self.known.exact else OF_THE_RECORD)
        if "time" in self.columns and not {"terminal", "status"} & {*self.columns}:
            examples = {"terminal": "died", "terminal_reward": "0"} | examples
        columns = self.column_lines()
        columns += [
            f"  # {key}: {own}  # {MEANINGS[key]}"
            for key, own in examples.items()
            if not self.columns.get(key)
        ]
        columns += [f"  # Not used: {quoted(name)}, {reason}." for name, reason in self.unused.items()]
        return TEMPLATE.format(
            data=data,
            columns="\n".join(columns),
            question="\n".join([*self._record(), "", *self._question()]),
            policies="\n".join(self._policies()),
            table="\n".join(self._table()) if self.table else TABLE_EXAMPLE,
        )

    def _table(self) -> list[str]:
        lines = ["table:", *(f"  {_line(key, own)}" for key, own in self.table.items() if key != "where")]
        if where := self.table.get("where"):
            lines += ["  where:", *(f"    {_line(quoted(name), own)}" for name, own in where.items())]
        return lines

    def _question(self) -> list[str]:
        if self.horizon:
            return [
                "higher_is_better: false  # true if the event is a good one, such as recovery",
                f"horizon: {self.horizon}  # give the risk up to this many steps",
            ]
        if "outcome" in self.columns:
            return ["higher_is_better: true  # false if the outcome is a cost"]
        return [
            "higher_is_better: true  # false if the reward is a cost",
            "gamma: 0.9  # each step counts this much less than the one before",
            "# horizon: 12  # follow each policy for this many steps; remove gamma for a plain sum",
        ]

    def _record(self) -> list[str]:
        known = self.known
        if known.exact:
            return ["record: exact  # or uncertain, if the recorded action may not be what was done"]
        rates = (
            f"error_rates: {known.matrix}" if known.matrix else "# error_rates: [[0.95, 0.05], [0.2, 0.8]]"
        )
        lines = [
            "record: uncertain  # or exact, if the recorded action is always what was done",
            f"{rates}  # if known: for each true action, the share recorded as each",
        ]
        if known.matrix or known.second_record or known.proxies:
            lines.append(
                "errors: any  # or random, if unrelated to the outcome and to each other: no range then"
            )
        if known.proxies:
            lines.append("estimators: [lure, corrected, drl]  # corrected learns the rates from the proxy")
        return lines

    def _policies(self) -> list[str]:
        actions = self.actions or (0, 1)
        names = ["never", "always"] if actions == (0, 1) else [f"always {action}" for action in actions]
        # A name such as FiO2 > 60% would be read as a rule, so it becomes the rule whose value it is.
        specs = (repr(action) if is_comparison(action) else action for action in actions)
        lines = [f"  - {{name: {quoted(n)}, action: {quoted(s)}}}" for n, s in zip(names, specs, strict=True)]
        rule = f"{actions[-1]!r} if sbp < 100 and age >= 60 else {actions[0]!r}"
        shift = "{name: more often, odds: 2}  # usual care, with the odds of treatment doubled"
        return [*lines, f"  # - {{name: tailored, action: {quoted(rule)}}}", f"  # - {shift}"]


def _line(key: str, value: Any) -> str:
    if isinstance(value, Open):
        candidates = f" Candidates: {quoted(list(value.candidates))}" * bool(value.candidates)
        return f"{key}:  # {quoted(value.question)[1:-1]}{candidates}"
    if key in ONE_OR_SEVERAL and isinstance(value, list) and len(value) == 1:
        value = value[0]
    return f"{key}: {quoted(value)}{f'  # {MEANINGS[key]}' if key in MEANINGS else ''}"
