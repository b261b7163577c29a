-- An event has one row for what was due, and one for each product that was scanned.
CREATE MACRO number_in(amount, unit, wanted) AS if(plain(unit) = wanted, TRY_CAST(amount AS DOUBLE), NULL);

CREATE VIEW _amounts AS
SELECT
    subject_id, emar_id,
    max(number_in(infusion_rate, coalesce(infusion_rate_unit, dose_due_unit), 'ml/hr')) AS rate,
    max(number_in(dose_due, dose_due_unit, 'ml/hr')) AS rate_due,
    sum(number_in(dose_given, coalesce(dose_given_unit, product_unit), 'ml')) AS ml_given,
    max(number_in(dose_due, dose_due_unit, 'ml')) AS ml_due,
    sum(number_in(dose_given, dose_given_unit, 'g')) AS grams_given,
    max(number_in(dose_due, dose_due_unit, 'g')) AS grams_due,
    max(number_in(product_amount_given, product_unit, 'ml')) AS bag_ml
FROM (SELECT DISTINCT * FROM raw SEMI JOIN emar_events USING (subject_id, emar_id))
GROUP BY ALL;

-- That there are details at all, so that an empty table of events is refused.
CREATE VIEW emar_detailed AS SELECT subject_id FROM raw LIMIT 1;

-- A running infusion is confirmed once a shift, so an entry holds for a shift of 12 h and its handover.
CREATE MACRO longest_run() AS 13 * 3600;

CREATE TABLE events AS
SELECT
    subject_id, coalesce(poe_id, emar_id) AS order_id, emar_id, time, substance, unknown_order, bag_ml,
    coalesce(rate, rate_due) AS rate,
    coalesce(ml_given, grams_given * ml_per_gram, ml_due, grams_due * ml_per_gram) AS ml,
    CASE
        WHEN event IN ('confirmed', 'not stopped', 'rate change', 'administered bolus from iv drip')
            OR event LIKE 'infusion reconciliation%' THEN 'running'
        WHEN regexp_matches(event, '^(stopped|not |hold)') THEN 'stop'
        WHEN event IN ('started', 'restarted') THEN 'start'
        -- An event with no name counts only if it says what went in.
        WHEN event LIKE '%administered' OR coalesce(ml_given, grams_given) IS NOT NULL THEN 'dose'
        WHEN a.rate IS NOT NULL THEN 'running'
    END AS kind
FROM emar_events
LEFT JOIN _amounts AS a USING (subject_id, emar_id);

CREATE VIEW second_record AS
WITH ordered AS (
    SELECT
        * EXCLUDE (rate),
        last_value(rate IGNORE NULLS) OVER earlier AS rate,
        lead(time) OVER in_order AS next_time,
        lead(kind) OVER in_order = 'running' AND next_time <= time + longest_run() AS seen_running,
        min(if(kind = 'running', NULL, time)) OVER later AS dose_end
    FROM events
    WHERE kind IS NOT NULL
    WINDOW
        in_order AS (PARTITION BY subject_id, order_id ORDER BY time, kind = 'stop' DESC, emar_id),
        earlier AS (in_order ROWS UNBOUNDED PRECEDING),
        later AS (in_order ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
),
spans AS (
    SELECT
        subject_id, substance, unknown_order, time AS start,
        substance = 'fluid' AND ml IS NOT NULL AND (kind = 'dose' OR rate IS NULL) AS by_volume,
        CASE
            -- A volume is spread from its start to its stop, and is otherwise given at once.
            WHEN by_volume THEN if(kind = 'start' AND dose_end <= time + longest_run(), dose_end, time)
            WHEN kind = 'dose' AND rate IS NULL THEN time
            -- A rate ends with its bag, unless the next entry finds it still running.
            WHEN substance = 'fluid' AND rate > 0 AND bag_ml > 0 AND seen_running IS NOT TRUE
                THEN least(next_time, time + longest_run(), time + round(3600 * bag_ml / rate)::BIGINT)
            ELSE least(next_time, time + longest_run())
        END AS finish,
        CASE WHEN substance = 'vasopressor' THEN 1 WHEN by_volume THEN ml ELSE rate * (finish - time) / 3600 END
            AS quantity
    FROM ordered
    -- A push of a vasopressor is no infusion, and a volume that is confirmed was counted at its start.
    WHERE kind <> 'stop' AND NOT (substance = 'vasopressor' AND kind = 'dose') AND NOT (by_volume AND kind = 'running')
),
judged AS (
    SELECT
        *,
        CASE
            WHEN start IS NULL THEN 'no time'
            WHEN unknown_order THEN 'unknown order'
            WHEN quantity IS NULL THEN 'no rate'
            WHEN quantity NOT BETWEEN 0 AND (SELECT max(most) FROM input_items WHERE substance = 'fluid')
                THEN 'out of range'
            ELSE 'read'
        END AS status
    FROM spans
)
SELECT *, if(is_usable(status), quantity, NULL) AS value, 'eMAR' AS system FROM judged;
