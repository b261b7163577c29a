"""The raw tables of MIMIC-IV that the study reads. Those that MetaVision wrote are read as in MIMIC-III."""

from dataclasses import replace
from pathlib import Path

from unseen.sources.mimic3 import release as mimic3
from unseen.sources.sepsis.release import (
    ALWAYS,
    ID,
    NUMBER,
    TEXT,
    TIME,
    Demo,
    RawTable,
    Release,
)

HERE = Path(__file__).parent
_NO_EMAR = "The eMAR tables are absent, so there is no second record of treatment."
# Without the orders and their details, eMAR would seem to say that no fluid was given.
_IF_EMAR_COVERS = "EXISTS (FROM second_coverage)"
_DETAILS = (
    *("parent_field_ordinal", "infusion_rate", "infusion_rate_unit", "dose_due", "dose_due_unit"),
    *("dose_given", "dose_given_unit", "product_amount_given", "product_unit"),
)

ICUSTAYS = RawTable(
    "icu/icustays",
    HERE / "sql/icu_icustays.sql",
    {"subject_id": ID, "hadm_id": ID, "stay_id": ID, "intime": TIME, "outtime": TIME},
    key=("stay_id",),
)

MIMIC4 = Release(
    title="MIMIC-IV",
    # The keys are the release's primary keys, within a patient. Its chartevents has none.
    tables=(
        RawTable(
            "hosp/patients",
            HERE / "sql/hosp_patients.sql",
            {"subject_id": ID, "gender": TEXT, "anchor_age": ID, "anchor_year": ID, "dod": TIME},
            key=("subject_id",),
        ),
        replace(mimic3.ADMISSIONS, name="hosp/admissions"),
        ICUSTAYS,
        replace(
            mimic3.D_ITEMS,
            name="icu/d_items",
            item_lists=(mimic3.METAVISION_ITEMS, HERE / "new_metavision.toml"),
        ),
        replace(
            mimic3.D_LABITEMS,
            name="hosp/d_labitems",
            item_lists=(mimic3.LABORATORY_ITEMS, HERE / "new_laboratory.toml"),
        ),
        RawTable(
            "hosp/microbiologyevents",
            HERE / "sql/hosp_microbiologyevents.sql",
            {"subject_id": ID, "hadm_id": ID, "chartdate": TIME, "charttime": TIME, "spec_type_desc": TEXT},
            optional={"microevent_id": ID, "test_name": TEXT},
            key=("subject_id", "microevent_id"),
        ),
        replace(
            mimic3.PROCEDUREEVENTS_MV,
            name="icu/procedureevents",
            optional={"orderid": ID},
            key=("subject_id", "orderid"),
        ),
        replace(
            mimic3.OUTPUTEVENTS,
            name="icu/outputevents",
            optional={"stay_id": ID, "iserror": NUMBER},
            key=("stay_id", "charttime", "itemid"),
        ),
        RawTable(
            "hosp/prescriptions",
            HERE / "sql/hosp_prescriptions.sql",
            {"subject_id": ID, "hadm_id": ID, "poe_id": TEXT, "starttime": TIME, "drug": TEXT, "route": TEXT},
        ),
        replace(
            mimic3.INPUTEVENTS_MV,
            name="icu/inputevents",
            columns={n: kind for n, kind in mimic3.INPUTEVENTS_MV.columns.items() if n != "comments_date"},
            optional={"orderid": ID, "comments_date": TIME},
            key=("subject_id", "orderid", "itemid"),
            needs_rows=ALWAYS,
        ),
        RawTable(
            "hosp/poe",
            HERE / "sql/hosp_poe.sql",
            {"subject_id": ID, "poe_id": TEXT, "order_type": TEXT, "order_subtype": TEXT},
            key=("subject_id", "poe_id"),
            keep={"order_subtype": ("iv fluids",), "order_type": ("tpn",)},
            needs_rows=_IF_EMAR_COVERS,
            if_absent=_NO_EMAR,
        ),
        RawTable(
            "hosp/emar",
            HERE / "sql/hosp_emar.sql",
            {"subject_id": ID, "emar_id": TEXT, "poe_id": TEXT, "charttime": TIME}
            | {"medication": TEXT, "event_txt": TEXT},
            key=("subject_id", "emar_id"),
            needs_rows="EXISTS (FROM emar_detailed)",
            if_absent=_NO_EMAR,
        ),
        RawTable(
            "hosp/emar_detail",
            HERE / "sql/hosp_emar_detail.sql",
            {"subject_id": ID, "emar_id": TEXT} | dict.fromkeys(_DETAILS, TEXT),
            keep=dict.fromkeys(
                ("infusion_rate_unit", "dose_due_unit", "dose_given_unit", "product_unit"),
                ("ml", "ml/hr", "g"),
            ),
            needs_rows=_IF_EMAR_COVERS,
            if_absent=_NO_EMAR,
        ),
        RawTable(
            "hosp/labevents",
            HERE / "sql/hosp_labevents.sql",
            mimic3.EVENT
            | {"specimen_id": ID, "charttime": TIME, "storetime": TIME, "value": TEXT, "valuenum": NUMBER},
            optional={"labevent_id": ID, "comments": TEXT},
            key=("subject_id", "labevent_id"),
            only_readings=True,
        ),
        RawTable(
            "icu/chartevents",
            HERE / "sql/icu_chartevents.sql",
            mimic3.EVENT | {"stay_id": ID, "charttime": TIME, "value": TEXT, "valuenum": NUMBER},
            only_readings=True,
        ),
    ),
    stays=ICUSTAYS,
    births="anchor_age and anchor_year in hosp/patients",
    no_history="MIMIC-IV keeps no rewritten rows, so a dose that was entered on time and corrected later "
    "would look late",
    second_record="eMAR",
    notes=(
        "An antibiotic counts from the start of its prescription, which can come before the first dose.",
        "A laboratory result enters the state when it was reported. The cohort's SOFA and the outcome go by "
        "the time of the sample.",
        "The data is in the format of MIMIC-IV (Johnson and others, PhysioNet).",
    ),
    follow_up="MIMIC-IV knows of deaths for a year from the last discharge, from the state's records.",
    demo=Demo(
        "https://physionet.org/files/mimic-iv-demo/2.2/",
        ".csv.gz",
        "MIMIC-IV Clinical Database Demo 2.2, by Johnson and others (PhysioNet), under the ODbL.",
    ),
    id_digits={"subject_id": 8, "hadm_id": 8, "stay_id": 8},
)
