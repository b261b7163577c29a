-- One row per specimen; the table has one per test, organism and antibiotic. joins.sql finds the admissions.
CREATE VIEW specimens AS
SELECT DISTINCT
    subject_id, hadm_id, seconds(coalesce(charttime, chartdate)) AS time, charttime IS NULL AS date_only,
    is_screen(spec_type_desc) OR is_screen(test_name) AS screen
FROM raw
WHERE coalesce(charttime, chartdate) IS NOT NULL;
