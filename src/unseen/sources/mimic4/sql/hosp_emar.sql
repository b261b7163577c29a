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

CREATE VIEW emar_events AS
SELECT
    subject_id, emar_id, poe_id, seconds(charttime) AS time, event_txt, medication IS NULL AS nameless,
    substance, ml_per_gram
FROM raw
LEFT JOIN names USING (medication);
