"""From the common tables to the Sepsis-3 cohort and its steps. The logic is in sql/extract/."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd
from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.sepsis.common import COMMON_TABLES
from unseen.sources.sepsis.database import SQL, connect, open_tables
from unseen.sources.sepsis.settings import CohortSettings
from unseen.sources.sepsis.variables import LABS, MEASUREMENTS, VITALS
from unseen.storage import read_json

COHORT_SCRIPTS = ("definitions.sql", "stays.sql", "derived.sql", "organs.sql", "cohort.sql")
STEP_SCRIPTS = ("state.sql", "treatments.sql", "steps.sql")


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
    scanned = Path(scanned)
    facts = read_json(scanned / "scan.json")
    scripts = tqdm(total=len(COHORT_SCRIPTS + STEP_SCRIPTS), desc="Extracting", unit="part", delay=2)
    with scripts, connect(scanned.parent, threads, memory_mb) as database:

        def run(names: tuple[str, ...]) -> None:
            for name in names:
                database.execute((SQL / "extract" / name).read_text(encoding="utf-8"))
                if name == "state.sql":
                    _spread_variables(database)
                scripts.update()

        open_tables(database, scanned, COMMON_TABLES)
        _set(database, cohort.model_dump() | facts | {"vitals": list(VITALS), "labs": list(LABS)})
        run(COHORT_SCRIPTS)
        attrition = _attrition(database, facts["source"])
        run(STEP_SCRIPTS)
        return Extraction(
            cohort=database.sql("FROM cohort_table ORDER BY subject_id, icustay_id").df(),
            steps=database.sql("FROM steps ORDER BY subject_id, icustay_id, time").df(),
            attrition=attrition,
        )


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


def _attrition(database: duckdb.DuckDBPyConnection, source: str) -> pd.DataFrame:
    remaining = database.sql("FROM remaining").df().iloc[0].astype(int)
    table = pd.DataFrame({"rule": remaining.index, "remaining": remaining.to_numpy()})
    table.insert(1, "removed", (table["remaining"].shift() - table["remaining"]).fillna(0).astype(int))
    if table["remaining"].iloc[-1] == 0:
        last = table[table["remaining"] == 0].iloc[0]
        raise InputError(
            f"The cohort is empty: of the {table['remaining'].iloc[0]:,} stays in {source}, the rule "
            f"{last['rule']!r} removed the last {last['removed']:,}. "
            "Check the tables and the cohort settings."
        )
    return table
