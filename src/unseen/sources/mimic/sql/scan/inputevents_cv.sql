-- CareVue charts what went in since the last entry (value in ml), and each drip's current rate.
CREATE TYPE drug AS ENUM (SELECT DISTINCT drug FROM drugs ORDER BY drug);
CREATE TABLE inputs AS
SELECT
    subject_id, seconds(charttime) AS time, stored_at(charttime, storetime) AS stored,
    coalesce(linkorderid, orderid) AS order_id, d.drug::drug AS drug, r.needs_weight,
    amount * v.factor AS ml,
    CASE WHEN stopped = 'Stopped' OR stopped LIKE 'D/C%' THEN 0 ELSE rate * r.factor END AS dose,
    rate IS NOT NULL AS has_rate,
    has_rate OR (amountuom IS NOT NULL AND v.unit IS NULL) AS carries_drug,
    f.itemid IS NOT NULL AND ml <> 0 AND regexp_matches(lower(originalroute), '^(intravenous|iv)') AS is_fluid
FROM raw
LEFT JOIN drugs AS d USING (itemid)
LEFT JOIN fluids AS f USING (itemid)
LEFT JOIN rate_units AS r ON r.unit = coalesce(unit_key(rateuom), d.unit)
LEFT JOIN volume_units AS v ON v.unit = unit_key(amountuom);

-- An order with a rate, or an amount in another unit, carries a drug. The state may know that only from the
-- first such row on, so its times are kept.
WITH carriers AS (
    SELECT subject_id, order_id, min(time) AS carrier_time, min(stored) AS carrier_stored
    FROM inputs
    WHERE carries_drug
    GROUP BY ALL
)
SELECT
    subject_id, 'fluid' AS substance, time, stored, if(ml > 0 AND time IS NOT NULL, ml, NULL) AS value,
    false AS needs_weight, carrier_time, carrier_stored
FROM inputs
LEFT JOIN carriers USING (subject_id, order_id)
WHERE is_fluid AND (carrier_stored IS NULL OR carrier_stored > time)
UNION ALL
SELECT subject_id, drug::VARCHAR, time, stored, if(time IS NOT NULL, dose, NULL), needs_weight, NULL, NULL
FROM inputs
WHERE drug IS NOT NULL AND (has_rate OR dose IS NOT NULL)
UNION ALL
-- The days on which any input was charted.
SELECT DISTINCT subject_id, 'any', midnight(time), NULL, 0, false, NULL, NULL FROM inputs;
