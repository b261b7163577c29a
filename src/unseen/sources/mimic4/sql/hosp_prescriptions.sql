CREATE VIEW antibiotics AS
SELECT DISTINCT hadm_id, seconds(starttime) AS time, false AS date_only
FROM raw
WHERE starttime IS NOT NULL AND is_antibiotic(drug, route);

CREATE VIEW prescribed AS SELECT DISTINCT hadm_id FROM raw;

-- Bags for dialysis are ordered as IV fluids.
CREATE VIEW dialysis_orders AS SELECT DISTINCT subject_id, poe_id FROM raw WHERE plain(route) IN ('replace', 'dialys');
