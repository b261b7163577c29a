"""From the common tables to the Sepsis-3 cohort and its steps. The logic is in sql/extract/."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import duckdb
import pandas as pd
from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.sepsis.common import COMMON_TABLES
from unseen.sources.sepsis.database import SQL, connect, open_tables, workspace
from unseen.sources.sepsis.settings import CohortSettings
from unseen.sources.sepsis.variables import LABS, MEASUREMENTS, VITALS
from unseen.storage import read_json

SCRIPTS = (
    *("definitions.sql", "stays.sql", "derived.sql", "organs.sql", "cohort.sql"),
    *("state.sql", "treatments.sql", "steps.sql"),
)
BATCH_STAYS = (
    5000  # their tables fit in about a gigabyte, and planning the queries is a small part of their time
)


@dataclass(frozen=True, eq=False)
class Extraction:
    cohort: pd.DataFrame
    """One row per Sepsis-3 stay that has a step."""
    steps: pd.DataFrame
    """One row per stay and decision time; docs/sepsis.md lists the columns."""
    attrition: pd.DataFrame
    """``rule, removed, remaining``, in stays."""


def extract(scanned: Path, cohort: CohortSettings, *, threads: int = 1, memory_mb: int = 4000) -> Extraction:
    """Apply the cohort's rules to the folder that `scan` wrote."""
    batches = list(extract_batches(scanned, cohort, threads=threads, memory_mb=memory_mb))
    filled = [batch for batch in batches if len(batch.cohort)]
    return Extraction(
        cohort=pd.concat((batch.cohort for batch in filled), ignore_index=True),
        steps=pd.concat((batch.steps for batch in filled), ignore_index=True),
        attrition=batches[-1].attrition,
    )


def extract_batches(
    scanned: Path, cohort: CohortSettings, *, threads: int, memory_mb: int
) -> Iterator[Extraction]:
    """The same for one range of patients after another, so that memory does not grow with the release.

    Each batch's attrition includes that of the batches before it.
    """
    scanned = Path(scanned)
    facts = read_json(scanned / "scan.json")
    variables = cohort.model_dump() | facts | {"vitals": list(VITALS), "labs": list(LABS)}
    with connect(scanned.parent, threads, memory_mb) as database:
        open_tables(database, scanned, COMMON_TABLES)
        _set(database, variables)
        counts = []
        for patients in tqdm(_ranges_of_patients(database), desc="Extracting", unit="batch", delay=2):
            with workspace(database):
                _keep_patients(database, patients)
                for name in SCRIPTS:
                    database.execute((SQL / "extract" / name).read_text(encoding="utf-8"))
                    if name == "state.sql":
                        _spread_variables(database)
                counts.append(database.sql("FROM remaining").df())
                attrition = _attrition(pd.concat(counts).sum().astype(int))
                yield Extraction(
                    cohort=database.sql("FROM cohort_table ORDER BY subject_id, icustay_id").df(),
                    steps=database.sql("FROM steps ORDER BY subject_id, icustay_id, time").df(),
                    attrition=attrition,
                )
    _refuse_empty(attrition, facts["source"])


def _ranges_of_patients(database: duckdb.DuckDBPyConnection) -> list[str]:
    """Conditions on ``subject_id`` that split the stays. In tables sorted by it, each reads few rows."""
    ids = database.sql("SELECT subject_id FROM stays WHERE subject_id IS NOT NULL ORDER BY ALL").fetchall()
    cuts = sorted({first for (first,) in ids[BATCH_STAYS::BATCH_STAYS]})
    if not cuts:
        return ["true"]
    between = (f"subject_id >= {low} AND subject_id < {high}" for low, high in pairwise(cuts))
    return [f"subject_id < {cuts[0]}", *between, f"subject_id >= {cuts[-1]} OR subject_id IS NULL"]


def _keep_patients(database: duckdb.DuckDBPyConnection, condition: str) -> None:
    """Hide the large common tables behind ones that hold only these patients' rows."""
    database.execute(f"CREATE TABLE stays AS FROM main.stays WHERE {condition}")
    for name in "readings", "infusions", "second_record":
        rows = f"(FROM main.{name} WHERE {condition})"
        database.execute(f"CREATE TABLE {name} AS FROM {rows} SEMI JOIN stays USING (subject_id)")
    database.execute("CREATE TABLE cultures AS FROM main.cultures SEMI JOIN stays USING (hadm_id)")


def _set(database: duckdb.DuckDBPyConnection, variables: dict[str, object]) -> None:
    for name, value in variables.items():
        database.execute(f"SET VARIABLE {name} = ?", [value])


def _spread_variables(database: duckdb.DuckDBPyConnection) -> None:
    """Turn `latest`, with a row per variable, into views with a column per variable."""

    def column(value: str, variable: str, name: str) -> str:
        return f"max(if(variable = '{variable}', {value}, NULL)) AS {name}"

    columns = {
        view: [
            column(view, name, name) for name in (*MEASUREMENTS, "weight", "ventilated", "sofa_respiration")
        ]
        for view in ("sampled", "final", "charted")
    }
    for view in "final", "charted":
        columns[view] += [
            f"coalesce(bool_or(variable = '{name}' AND new_{view}), false) AS {name}_measured"
            for name in MEASUREMENTS
        ]
    columns["fresh"] = [column("fresh", name, f"window_{name}") for name in MEASUREMENTS]
    for view, names in columns.items():
        database.execute(
            f"CREATE VIEW latest_{view} AS SELECT icustay_id, k, {', '.join(names)} "
            "FROM grid LEFT JOIN latest USING (icustay_id, k) GROUP BY ALL"
        )


def _attrition(remaining: "pd.Series[int]") -> pd.DataFrame:
    table = pd.DataFrame({"rule": remaining.index, "remaining": remaining.to_numpy()})
    table.insert(1, "removed", (table["remaining"].shift() - table["remaining"]).fillna(0).astype(int))
    return table


def _refuse_empty(attrition: pd.DataFrame, source: str) -> None:
    if attrition["remaining"].iloc[-1] == 0:
        last = attrition[attrition["remaining"] == 0].iloc[0]
        raise InputError(
            f"The cohort is empty: of the {attrition['remaining'].iloc[0]:,} stays in {source}, the rule "
            f"{last['rule']!r} removed the last {last['removed']:,}. "
            "Check the tables and the cohort settings."
        )
