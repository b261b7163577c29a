"""How `unseen init` learns a setting: from a flag, from the table, or by asking. Else it is left open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unseen.errors import InputError, suggest
from unseen.sources.table.header import plain

NONE, ALL = "none", "all"


@dataclass(frozen=True)
class Open:
    """A setting that nobody has given, and that the table does not settle."""

    question: str
    candidates: Sequence[Any]


@dataclass
class Answers:
    given: dict[str, Any]
    """As typed, in flags or at the terminal. A second round of questions starts from them."""
    at_terminal: bool = False
    spelling: Callable[[str], str] = field(default=str, repr=False)
    """The header's spelling of a column. A flag may name one that is no candidate."""

    def column(
        self, key: str, question: str, candidates: Sequence[str], settled: str | None = None, none: str = ""
    ) -> str | Open | None:
        """``none`` says what that answer means, where it is one."""
        if key not in self.given and (settled or (none and not candidates)):
            return settled
        found = self._choose(key, question, candidates, none, self.spelling, several=False)
        return found if isinstance(found, Open) else next(iter(found), None)

    def columns(self, key: str, question: str, candidates: Sequence[str], none: str) -> list[str] | Open:
        if key not in self.given and not candidates:
            return []
        return self._choose(key, question, candidates, none, self.spelling, several=True)

    def values(
        self, key: str, question: str, candidates: Sequence[Any], none: str = "", several: bool = True
    ) -> list[Any] | Open:
        def among(text: str) -> Any:
            if not (same := [value for value in candidates if plain(str(value)) == plain(text)]):
                raise InputError(f"{key} cannot be {text!r}. {suggest(text, candidates)}")
            return same[0]

        return self._choose(key, question, candidates, none, among, several)

    def number(self, key: str, question: str, suggested: float) -> float:
        """For a choice that is the user's, and that no answer makes wrong."""
        while key not in self.given and (answer := self.ask(f"{question} [{suggested:g}]: ")) is not None:
            try:
                self.given[key] = float(answer or suggested)
            except ValueError:
                print("Give a number.")
        return float(self.given.get(key, suggested))

    def ask(self, question: str) -> str | None:
        try:
            return input(question).strip() if self.at_terminal else None
        except EOFError:
            self.at_terminal = False
            return None

    def _choose(
        self,
        key: str,
        question: str,
        candidates: Sequence[Any],
        none: str,
        read: Callable[[str], Any],
        several: bool,
    ) -> list[Any] | Open:
        def meaning(texts: Sequence[str]) -> list[Any]:
            if list(texts) == [NONE] and none and NONE not in candidates:
                return []
            return list(candidates) if list(texts) == [ALL] and several else [read(text) for text in texts]

        if key in self.given:
            typed = self.given[key]
            return meaning([str(text) for text in (typed if isinstance(typed, list) else [typed])])
        hint = "; ".join(["several, with commas"] * several + [f"or {NONE}, {none}"] * bool(none))
        if self.at_terminal:
            print(f"\n{question}\n  Candidates: {', '.join(map(str, candidates))}")
        while (answer := self.ask(f"  Answer{f' ({hint})' * bool(hint)}: ")) is not None:
            is_one = not several or plain(answer) in (plain(str(name)) for name in candidates)
            texts = [answer] if is_one else [text.strip() for text in answer.split(",")]
            try:
                found = meaning(texts)
            except InputError as error:
                print(f"  {error}")
            else:
                self.given[key] = texts
                return found
        return Open(question, candidates)
