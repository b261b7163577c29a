-- Antibiotics go by admission, because a third of prescriptions have no icustay_id.
SELECT DISTINCT hadm_id, seconds(startdate) AS time
FROM raw
WHERE startdate IS NOT NULL
    AND regexp_matches(lower(drug), getvariable('antibiotic_names'))
    AND NOT regexp_matches(lower(drug), getvariable('antibiotic_not_names'))
    AND NOT regexp_full_match(coalesce(lower(trim(route)), ''), getvariable('antibiotic_not_routes'));
