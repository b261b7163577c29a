SELECT
    subject_id, seconds(charttime) AS time, stored_at(charttime, storetime) AS stored,
    if(raw.value * scale BETWEEN low AND high AND time IS NOT NULL, raw.value * scale, NULL) AS value
FROM raw
JOIN readings USING (itemid)
WHERE variable = 'urine' AND raw.value IS NOT NULL AND iserror IS DISTINCT FROM 1;
