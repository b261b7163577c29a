-- Antibiotics go by admission, because a third of prescriptions have no icustay_id. The release has only
-- dates, which it writes as midnight; any other time is believed.
CREATE VIEW antibiotics AS
SELECT DISTINCT hadm_id, seconds(startdate) AS time, time = midnight(time) AS date_only
FROM raw
WHERE startdate IS NOT NULL AND is_antibiotic(drug, route);

CREATE VIEW prescribed AS SELECT DISTINCT hadm_id FROM raw;
