"""python seq_target.py TABLE.csv RESULT.csv HORIZON BOOTSTRAPS: per-protocol risks by pySEQTarget.

It runs in the peer's own environment. The peer gets its censoring weights, and the simulator's own summary of
the treatment so far, which we must find.
"""

import sys
import time
from importlib import import_module


def main(table: str, result: str, horizon: str, bootstraps: str) -> None:
    polars, peer = import_module("polars"), import_module("pySEQTarget")
    rows, clock = polars.read_csv(table), time.process_time()
    options = peer.SEQopts(
        km_curves=True,
        weighted=True,
        followup_max=int(horizon) - 1,
        cense_colname="lost",
        bootstrap_nboot=int(bootstraps),
        bootstrap_sample=1.0,
        seed=0,
    )
    columns = ("id", "quarter", "eligible", "taken", "event", ["severity", "protection"], ["age", "diabetes"])
    model = peer.SEQuential(rows, *columns, method="censoring", parameters=options)
    model.expand()
    model.bootstrap()
    model.fit()
    model.survival()
    found, column = model.collect(), polars.col
    risks = found.km_data.filter((column("estimate") == "risk") & (column("followup") == int(horizon)))
    ends = {"value": "pred", "se": "SE", "lower": "LCI", "upper": "UCI"}
    risks = risks.select(policy=column("taken").replace_strict({1: "always", 0: "never"}), **ends)
    ends = {"value": "Risk Difference", "se": "RD SE", "lower": "RD 95% LCI", "upper": "RD 95% UCI"}
    difference = found.risk_difference.filter(column("A_x") == 1).select(
        policy=polars.lit("difference"), **ends
    )
    polars.concat([risks, difference]).with_columns(cpu_seconds=time.process_time() - clock).write_csv(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
