"""The common tables: what each database's scan fills, and all that the study reads.

Times are whole seconds. A column that a scan leaves out is null, and a table that it leaves out is empty.
"""

from unseen.sources.sepsis.release import ID, NUMBER, TEXT

SECONDS, FLAG = "BIGINT", "BOOLEAN"

EMPTY, IN_ERROR = "empty", "marked as an error"
READ, MENDED, OUT_OF_RANGE = "read", "mended", "out of range"
"""A row's ``status``. Any other says why it was set aside. Only a read or mended row has a ``value``."""
_CHECKED = {"value": NUMBER, "system": TEXT, "status": TEXT}

COMMON_TABLES = {
    # `death_date` is the midnight that begins the day of a death, in hospital or after it.
    "patients": {"subject_id": ID, "male": NUMBER, "born": SECONDS, "death_date": SECONDS},
    "admissions": {"hadm_id": ID, "deathtime": SECONDS},
    "stays": {"subject_id": ID, "hadm_id": ID, "icustay_id": ID, "system": TEXT}
    | {"intime": SECONDS, "outtime": SECONDS},
    # The variables and their units are in concepts.toml. `stored` is when the row reached the chart, and
    # `reported` when a clinician could first know the value, if not at once as at the bedside. `sample` tells
    # apart the specimens of one time.
    "readings": {"subject_id": ID, "icustay_id": ID, "variable": TEXT, "time": SECONDS, "stored": SECONDS}
    | {"reported": SECONDS, "sample": ID, **_CHECKED},
    # The substance is 'fluid', with `value` in ml, or a drug, with `value` its rate. A rate with no `finish`
    # holds until the drug's next entry. A row stood in the chart from `stored` until `withdrawn`. Fluid is
    # known to carry a drug from `carrier_time` on, and the chart showed that from `carrier_stored`.
    "infusions": {"subject_id": ID, "substance": TEXT, "start": SECONDS, "finish": SECONDS}
    | {"stored": SECONDS, "withdrawn": SECONDS, "needs_weight": FLAG, "weight": NUMBER}
    | {"carrier_time": SECONDS, "carrier_stored": SECONDS, **_CHECKED},
    "cultures": {"hadm_id": ID, "time": SECONDS, "date_only": FLAG, "screen": FLAG},
    "antibiotics": {"hadm_id": ID, "time": SECONDS, "date_only": FLAG},
    # Where there is a record at all, so that no row means no treatment.
    "prescribed": {"hadm_id": ID},
    "input_days": {"subject_id": ID, "midnight": SECONDS},
    "second_coverage": {"icustay_id": ID, "start": SECONDS, "finish": SECONDS},
    # Another system's record. The substance is 'fluid', with `value` in ml, or 'vasopressor', with 1.
    "second_record": {"subject_id": ID, "substance": TEXT, "start": SECONDS, "finish": SECONDS, **_CHECKED},
}

CHECK_TABLES = {
    "unlisted": {"subject_id": ID, "itemid": ID, "system": TEXT, "ml": NUMBER},
    "item_labels": {"itemid": ID, "label": TEXT},
}
"""Filled in the same way, for the check of the data: intravenous volumes under items that no list knows."""
