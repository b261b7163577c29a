CREATE VIEW stays AS
SELECT
    subject_id, hadm_id, icustay_id, coalesce(plain(dbsource), 'unknown') AS system,
    seconds(intime) AS intime, seconds(outtime) AS outtime
FROM raw;
