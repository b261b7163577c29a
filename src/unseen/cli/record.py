"""What the user knows about the record: asked for by `unseen init`, and written as configuration."""

from dataclasses import dataclass, replace

from unseen.errors import InputError

QUESTION = """\
What do you know about the record of the action?
  1  It is exact, as in a trial, or a system that logs its own decisions.
  2  It may be wrong, at rates that I know.
  3  It may be wrong, and some rows were checked against the truth.
  4  It may be wrong, and another system recorded the same action.
  5  It may be wrong, and the action left a trace, such as a drug level.
  6  It may be wrong, and I know nothing more."""
CHOICES = ("1", "2", "3", "4", "5", "6")


@dataclass(frozen=True)
class RecordKnowledge:
    exact: bool = False
    rates: tuple[float, float] | None = None
    """The share of treatments that go unrecorded, and of other steps that are recorded as treated."""
    validated_action: str | None = None
    second_record: str | None = None
    proxies: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.exact and (self.rates or self.columns):
            raise InputError(
                "An exact record needs no rates, checked rows, second record or proxy. Give one."
            )
        if self.rates and not (min(self.rates) >= 0 and sum(self.rates) < 1):
            raise InputError(
                f"The error rates are {self.rates[0]:g} and {self.rates[1]:g}. Give two shares, such as 0.2 "
                "and 0.05, that sum to less than 1."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.validated_action, self.second_record, *self.proxies) if name)

    @property
    def matrix(self) -> list[list[float]] | None:
        """As `error_rates` takes it: [true][recorded]."""
        if self.rates is None:
            return None
        miss, false = self.rates
        return [[float(f"{1 - false:.12g}"), false], [miss, float(f"{1 - miss:.12g}")]]


def ask_about_record() -> RecordKnowledge:
    """At the terminal. No answer means that nothing is known."""
    print(QUESTION)
    try:
        while not {*(chosen := input("One or more numbers [6]: ").replace(",", " ").split())} <= {*CHOICES}:
            print(f"Answer with numbers from {CHOICES[0]} to {CHOICES[-1]}.")
        known = RecordKnowledge(exact="1" in chosen)
        if "2" in chosen:
            miss = _ask_share("What share of treatments goes unrecorded? ")
            false = _ask_share("What share of untreated steps is recorded as treated? ")
            known = replace(known, rates=(miss, false))
        if "3" in chosen:
            known = replace(known, validated_action=_ask_column("the checked action"))
        if "4" in chosen:
            known = replace(known, second_record=_ask_column("the other system's record"))
        if "5" in chosen:
            known = replace(known, proxies=(_ask_column("the trace"),))
    except EOFError:
        return RecordKnowledge()
    return known


def _ask_column(content: str) -> str:
    while not (name := input(f"Which column holds {content}? ").strip()):
        print("Give its name, as in the file's header.")
    return name


def _ask_share(question: str) -> float:
    while True:
        answer = input(question).strip()
        try:
            return float(answer[:-1]) / 100 if answer.endswith("%") else float(answer)
        except ValueError:
            print("Give a share, such as 0.2 or 20%.")
