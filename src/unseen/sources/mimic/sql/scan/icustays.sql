SELECT
    subject_id, hadm_id, icustay_id, coalesce(lower(dbsource), 'unknown') AS system,
    seconds(intime) AS intime, seconds(outtime) AS outtime
FROM raw;
