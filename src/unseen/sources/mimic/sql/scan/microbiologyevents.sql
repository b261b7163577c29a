-- One row per culture; the table has one per organism and antibiotic tested.
SELECT DISTINCT hadm_id, seconds(coalesce(charttime, chartdate)) AS time, charttime IS NULL AS date_only
FROM raw
WHERE coalesce(charttime, chartdate) IS NOT NULL;
