"""Where on a sensitivity map a lead is lost, in numbers and in words. The report gives its own words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class TippingPoint:
    policy: str
    versus: str
    verdict: str
    """With an exact record."""
    is_not_exact: bool
    """Whether validated rows refute an exact record."""
    ahead: str = ""
    """Empty when the exact record is violated, or shows no clear difference."""
    miss_rate: float = np.nan
    false_rate: float = np.nan
    highest_miss_rate: float = np.nan
    """Among the points that are not violated."""

    @classmethod
    def find(cls, grid: pd.DataFrame, higher_is_better: bool, is_not_exact: bool = False) -> "TippingPoint":
        """``grid`` is one contrast's rows of `Sensitivity.grid`, of which the first is the exact record."""
        exact = grid.iloc[0]
        pair = (exact["policy"], exact["versus"], exact["verdict"], is_not_exact)
        if exact["verdict"] == "violated" or exact["lower"] <= 0 <= exact["upper"]:
            return cls(*pair)
        positive = exact["difference"] > 0
        grid = grid.assign(margin=grid["lower"] if positive else -grid["upper"])
        grid = grid[grid["feasible"] & (grid["verdict"] != "violated")]
        misses, falses = grid[grid["false_rate"] == 0], grid[grid["miss_rate"] == 0]
        return cls(
            *pair,
            ahead=exact["policy" if positive == higher_is_better else "versus"],
            miss_rate=_first_zero(misses, "miss_rate"),
            false_rate=_first_zero(falses, "false_rate"),
            highest_miss_rate=float(misses["miss_rate"].max()),
        )

    def sentence(
        self, missed: str = "doses go unrecorded", invented: str = "untreated steps are recorded as treated"
    ) -> str:
        refuted = " The validated rows show that the record is not exact." * self.is_not_exact
        return self._lead(missed, invented) + refuted

    def _lead(self, missed: str, invented: str) -> str:
        a, b = self.policy, self.versus
        if self.verdict == "violated":
            return f"The log cannot rank {a} and {b}, even if the record is exact."
        if not self.ahead:
            return f"Neither {a} nor {b} is clearly ahead, even if the record is exact."
        text = f"{self.ahead} stays ahead of {b if self.ahead == a else a} "
        if np.isnan(self.miss_rate):
            text += f"even if {self.highest_miss_rate:.0%} of {missed}, the most assessed."
        else:
            text += f"unless more than {self.miss_rate:.0%} of {missed}."
        if not np.isnan(self.false_rate):
            text += f" The lead also goes if over {self.false_rate:.0%} of {invented}."
        return text


def _first_zero(line: pd.DataFrame, column: str) -> float:
    """Where the margin first reaches zero, by linear interpolation."""
    rates, margins = line[column].to_numpy(), line["margin"].to_numpy()
    if (margins > 0).all():
        return np.nan
    i = int((margins <= 0).argmax())
    return float(np.interp(0, margins[[i, i - 1]], rates[[i, i - 1]]))
