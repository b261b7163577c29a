"""The keys for eligibility and time zero, which every source of transitions has."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from unseen.expression import eligibility_rules


def _readable(rules: dict[str, str]) -> dict[str, str]:
    eligibility_rules(rules)
    return rules


Eligibility = Annotated[
    dict[str, str],
    AfterValidator(_readable),
    Field(description="[Rules](../docs/trials.md) by name, such as `{adult: age >= 18}`."),
]
TimeZero = Annotated[Literal["first", "every"], Field(description="Which eligible steps start follow-up.")]
