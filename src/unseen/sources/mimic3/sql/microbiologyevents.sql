-- One row per culture; the table has one per organism and antibiotic tested.
CREATE VIEW cultures AS
SELECT DISTINCT
    hadm_id, seconds(coalesce(charttime, chartdate)) AS time, charttime IS NULL AS date_only,
    is_screen(spec_type_desc) AS screen
FROM raw
WHERE coalesce(charttime, chartdate) IS NOT NULL;
