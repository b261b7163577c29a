"""Count what the scan read and what it could not, for the check of the data."""

import duckdb

from unseen.sources.sepsis.data_check import DataCheck, Rows, Unlisted

MOST_UNLISTED = 20

# Each listed variable has a line, also where none of it was found.
_ROWS = """
WITH found AS (
    SELECT variable, system, status, count(*) AS n FROM readings GROUP BY ALL
    UNION ALL SELECT substance, system, status, count(*) FROM infusions
    WHERE withdrawn IS NULL AND carrier_time IS NULL GROUP BY ALL
    UNION ALL SELECT substance, system, status, count(*) FROM second_record GROUP BY ALL
),
listed AS (
    SELECT variable, system FROM reading_items
    UNION SELECT substance, system FROM input_items WHERE substance IS NOT NULL
),
in_use AS (SELECT lower(system) AS system FROM found UNION SELECT system FROM stays UNION SELECT 'laboratory')
SELECT variable, system, status, sum(n)::BIGINT
FROM (
    FROM found
    UNION ALL SELECT variable, system, 'read', 0 FROM listed WHERE lower(system) IN (FROM in_use)
)
GROUP BY variable, system, status
ORDER BY ALL
"""
_UNLISTED = """
SELECT
    itemid, (SELECT min(label) FROM item_labels AS d WHERE d.itemid = u.itemid), system,
    count(*), count(DISTINCT subject_id), round(sum(ml) / 1000, 1) AS litres
FROM unlisted AS u
GROUP BY itemid, system
ORDER BY litres DESC, itemid
"""
_FLUID = """
SELECT round(coalesce(sum(value), 0) / 1000, 1) FROM infusions
WHERE substance = 'fluid' AND withdrawn IS NULL AND carrier_time IS NULL
"""
_DEATHS = "SELECT count(*), count(death_date) FROM patients"


def tally(database: duckdb.DuckDBPyConnection, absent: list[str]) -> DataCheck:
    unlisted = [Unlisted(*row) for row in database.sql(_UNLISTED).fetchall()]
    [(fluid_litres,)] = database.sql(_FLUID).fetchall()
    [(patients, deaths)] = database.sql(_DEATHS).fetchall()
    return DataCheck(
        rows=tuple(Rows(*row) for row in database.sql(_ROWS).fetchall()),
        unlisted=tuple(unlisted[:MOST_UNLISTED]),
        unlisted_litres=round(sum(item.litres for item in unlisted), 1),
        fluid_litres=fluid_litres,
        absent=tuple(absent),
        all_died=deaths == patients,
    )
