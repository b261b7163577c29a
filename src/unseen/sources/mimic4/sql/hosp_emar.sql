-- Colloids and vasopressors are named. Crystalloids are not, and are known only by their order.
CREATE TABLE names AS
SELECT
    medication,
    CASE
        WHEN regexp_matches(lower(medication), 'ophth|nasal|inhal|racem|topical|supp|caine|pen\b') THEN NULL
        WHEN regexp_matches(lower(medication), '^(albumin|dextran|hetastarch|hespan)') THEN 'fluid'
        WHEN regexp_matches(lower(medication), '^((nor)?epinephrine|phenylephrine|dopamine|vasopressin|angiotensin)')
            THEN 'vasopressor'
    END AS substance,
    -- Albumin's dose is in grams.
    100 / TRY_CAST(regexp_extract(lower(medication), '^albumin\D*([1-9][\d.]*) *%', 1) AS DOUBLE) AS ml_per_gram
FROM (SELECT DISTINCT medication FROM raw);

-- The few events that can be fluid or a vasopressor. hosp_emar_detail.sql gives them their amounts.
CREATE VIEW emar_events AS
SELECT
    subject_id, emar_id, poe_id, seconds(charttime) AS time, coalesce(n.substance, 'fluid') AS substance, ml_per_gram,
    n.substance IS NULL AND o.poe_id IS NULL AS unknown_order,
    trim(regexp_replace(coalesce(lower(event_txt), ''), 'delayed|in other location', '', 'g')) AS event
FROM raw
LEFT JOIN (FROM names WHERE substance IS NOT NULL) AS n USING (medication)
LEFT JOIN bag_orders AS o USING (subject_id, poe_id)
ANTI JOIN dialysis_orders USING (subject_id, poe_id)
WHERE n.substance IS NOT NULL OR coalesce(o.is_fluid, medication IS NULL);

-- eMAR came to each unit at its own date, so only rows inside an ICU stay show that it covers that stay. No
-- patient there goes a day without a drug or a flush: a longer silence is a gap in the record.
CREATE VIEW second_coverage AS
WITH entries AS (
    SELECT DISTINCT icustay_id, seconds(charttime) AS time
    FROM raw
    JOIN stays USING (subject_id)
    WHERE time BETWEEN intime AND outtime
),
gaps AS (
    SELECT *, coalesce(time - lag(time) OVER (PARTITION BY icustay_id ORDER BY time) > 86400, false) AS after_gap
    FROM entries
),
runs AS (SELECT *, count_if(after_gap) OVER (PARTITION BY icustay_id ORDER BY time) AS run FROM gaps)
SELECT icustay_id, min(time) AS start, max(time) AS finish FROM runs GROUP BY icustay_id, run;
