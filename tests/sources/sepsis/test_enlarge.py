import pandas as pd

from unseen.sources.sepsis.enlarge import enlarge


def test_each_copy_gives_the_original_steps_under_new_ids(make_ward, tmp_path, extraction_of):
    ward = make_ward()
    for volume in 100, 600:
        ward.stay()
        ward.infuse(1, 6, volume)
        ward.chart(52, 3, 60, icustay_id=None, value='60, "low"')
    original = extraction_of(ward).steps
    enlarge(ward.release, ward.write(tmp_path / "small", ".parquet"), tmp_path / "big", 11)
    copies = [
        original.assign(
            subject_id=original["subject_id"] + copy * 10**5, icustay_id=original["icustay_id"] + copy * 10**6
        )
        for copy in range(1, 12)
    ]
    pd.testing.assert_frame_equal(extraction_of(tmp_path / "big").steps, pd.concat(copies, ignore_index=True))


def test_tables_grow_to_their_own_sizes_with_patients_who_have_no_stay(
    make_new_ward, tmp_path, extraction_of
):
    ward = make_new_ward()
    ward.stay()
    ward.order("bolus")
    rows = {"icu/icustays": 3, "hosp/labevents": 7, "icu/chartevents": 2}
    enlarge(ward.release, ward.write(tmp_path / "small"), tmp_path / "big", rows)
    found = {name: len(pd.read_csv(tmp_path / "big" / f"{name}.csv.gz")) for name in rows}
    assert found == rows | {"icu/chartevents": 6}  # every stay keeps its two rows
    assert len(extraction_of(tmp_path / "big").cohort) == 3


def test_the_copies_of_mimic4_keep_their_second_record(make_new_ward, tmp_path, extraction_of):
    ward = make_new_ward()
    ward.stay()
    ward.order("bolus")
    ward.emar(1, "Administered", "bolus", ml=500)
    enlarge(ward.release, ward.write(tmp_path / "small"), tmp_path / "big", 2)
    volumes = extraction_of(tmp_path / "big").steps.groupby("icustay_id")["fluid_ml_second_record"].sum()
    assert volumes.to_dict() == {100000001: 500, 200000001: 500}
