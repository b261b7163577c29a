-- CareVue charts what went in since the last entry, and each drip's current rate.
CREATE VIEW _events AS SELECT *, seconds(charttime) AS start FROM raw;

CREATE TABLE inputs AS
SELECT
    subject_id, itemid, start, stored_at(charttime, storetime) AS stored, coalesce(linkorderid, orderid) AS order_id,
    substance, quantity, status, needs_weight, ml, role IS NOT NULL AS listed,
    coalesce(stopped = 'Stopped' OR stopped LIKE 'D/C%', false) AS ended,
    if(substance = 'fluid', amount <> 0, rate IS NOT NULL OR ended) AS has_dose,
    (rate IS NOT NULL OR NOT is_volume) AND coalesce(role, '') <> 'additive' AND substance IS DISTINCT FROM 'fluid'
        AS is_drug,
    -- Items that a nurse named in free text have no route.
    CASE
        WHEN originalroute IS NULL OR regexp_matches(originalroute, '(?i)^ *(intravenous|iv|drip)') THEN 'vein'
        WHEN regexp_matches(originalroute, '(?i)oral|mouth|gastric|tube|^ *gu') THEN 'other'
        ELSE 'unknown'
    END AS route
FROM inputs_of('_events');

-- An order with a drug in it is a carrier. The state may know that only from the drug's first row on, so its
-- times are kept.
CREATE VIEW _carriers AS
SELECT subject_id, order_id, min(start) AS carrier_time, min(stored) AS carrier_stored
FROM inputs
WHERE is_drug
GROUP BY ALL;

CREATE VIEW infusions AS
WITH doses AS (
    SELECT
        subject_id, substance, start, start AS finish, stored, quantity, carrier_time, carrier_stored,
        if(route = 'vein', status, 'unknown route') AS status
    FROM inputs
    LEFT JOIN _carriers USING (subject_id, order_id)
    WHERE substance = 'fluid' AND has_dose AND route <> 'other' AND coalesce(carrier_stored > start, true)
    UNION ALL BY NAME
    SELECT
        subject_id, substance, start, stored, needs_weight, if(ended, 0, quantity) AS quantity,
        if(ended AND start IS NOT NULL, 'read', status) AS status
    FROM inputs
    WHERE substance <> 'fluid' AND has_dose
)
SELECT *, if(is_usable(status), quantity, NULL) AS value, 'CareVue' AS system FROM doses;

CREATE VIEW unlisted AS
SELECT subject_id, itemid, 'CareVue' AS system, ml FROM inputs WHERE NOT listed AND route <> 'other' AND ml > 0;

CREATE VIEW input_days AS SELECT DISTINCT subject_id, midnight(start) AS midnight FROM inputs;
