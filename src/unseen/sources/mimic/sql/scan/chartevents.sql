-- `error` is null in all of CareVue, so only a 1 drops a row.
SELECT subject_id, icustay_id, variable, time, stored_at(charttime, storetime) AS stored, value
FROM readings_of('raw')
WHERE error IS DISTINCT FROM 1;
