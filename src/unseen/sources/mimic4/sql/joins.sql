-- A third of specimens have no hadm_id, such as those taken in the emergency department. Each is offered to all
-- of its patient's admissions, and counts only where an antibiotic is near it in time.
CREATE VIEW cultures AS
SELECT DISTINCT s.hadm_id, c.time, date_only, screen
FROM specimens AS c
JOIN stays AS s USING (subject_id)
WHERE coalesce(c.hadm_id = s.hadm_id, true);

-- eMAR came to each unit at its own date, so only rows inside an ICU stay show that it covers that stay. No
-- patient there goes a day without a drug or a flush: a longer silence is a gap in the record.
CREATE VIEW second_coverage AS
WITH entries AS (
    SELECT DISTINCT icustay_id, time
    FROM emar_events
    JOIN stays USING (subject_id)
    WHERE time BETWEEN intime AND outtime
),
gaps AS (
    SELECT *, coalesce(time - lag(time) OVER (PARTITION BY icustay_id ORDER BY time) > 86400, false) AS after_gap
    FROM entries
),
runs AS (SELECT *, count_if(after_gap) OVER (PARTITION BY icustay_id ORDER BY time) AS run FROM gaps)
SELECT icustay_id, min(time) AS start, max(time) AS finish FROM runs GROUP BY icustay_id, run;

-- A running infusion is confirmed once a shift, so an entry holds for a shift of 12 h and its handover.
CREATE MACRO longest_run() AS 13 * 3600;

CREATE TABLE events AS
WITH wanted AS (
    SELECT
        e.* EXCLUDE (substance), coalesce(e.substance, 'fluid') AS substance,
        e.substance IS NULL AND o.poe_id IS NULL AS unknown_order,
        trim(regexp_replace(coalesce(lower(event_txt), ''), 'delayed|in other location', '', 'g')) AS event
    FROM emar_events AS e
    LEFT JOIN bag_orders AS o USING (subject_id, poe_id)
    ANTI JOIN dialysis_orders USING (subject_id, poe_id)
    WHERE e.substance IS NOT NULL OR coalesce(o.is_fluid, nameless)
)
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
FROM wanted
LEFT JOIN emar_amounts AS a USING (subject_id, emar_id);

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
