-- One row per specimen; the table has one per test, organism and antibiotic. A third of specimens have no hadm_id,
-- such as those taken in the emergency department. Each is offered to all of its patient's admissions, and counts
-- only where an antibiotic is near it in time.
CREATE VIEW cultures AS
SELECT DISTINCT
    s.hadm_id, seconds(coalesce(charttime, chartdate)) AS time, charttime IS NULL AS date_only,
    is_screen(spec_type_desc) OR is_screen(test_name) AS screen
FROM raw
JOIN stays AS s USING (subject_id)
WHERE coalesce(charttime, chartdate) IS NOT NULL AND coalesce(raw.hadm_id = s.hadm_id, true);
