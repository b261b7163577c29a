CREATE VIEW stays AS
SELECT
    subject_id, hadm_id, stay_id AS icustay_id, 'metavision' AS system,
    seconds(intime) AS intime, seconds(outtime) AS outtime
FROM raw;
