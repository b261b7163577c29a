-- Antibiotics go by admission, because a third of prescriptions have no icustay_id.
CREATE VIEW antibiotics AS
SELECT DISTINCT hadm_id, seconds(startdate) AS time, true AS date_only
FROM raw
WHERE startdate IS NOT NULL AND is_antibiotic(drug, route);

CREATE VIEW prescribed AS SELECT DISTINCT hadm_id FROM raw;
