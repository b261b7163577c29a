-- The state at each step, in both views of the chart. One more point is added after each stay's last step,
-- to hold what was measured in that step's window.
CREATE TABLE grid AS
SELECT icustay_id, subject_id, k, onset + k * step() AS time, finish, first_hour
FROM (SELECT *, unnest(range(first_k, last_k + 2)) AS k FROM cohort);

CREATE TABLE holds AS
SELECT unnest(getvariable('vitals')) AS variable, span(getvariable('vital_hold_hours')) AS hold
UNION ALL SELECT unnest(getvariable('labs') || ['sofa_respiration']), span(getvariable('lab_hold_hours'))
UNION ALL SELECT 'ventilated', span(getvariable('ventilation_hold_hours'))
UNION ALL SELECT 'weight', 30 * day();

-- Readings that are in force at the same steps compete first, and only the winners are spread over those
-- steps. The latest wins, and at one time the lowest: `rank` says both, because values are below 10,000.
CREATE TABLE winners AS
SELECT
    icustay_id, variable, first_k, last_k,
    next_point(time - onset, step()) AS fresh_k,
    next_point(reported - onset, step()) AS reported_k,
    next_point(stored - onset, step()) AS stored_k,
    next_point(time + hold - onset, step()) AS stale_k,
    max((time - onset) * 10000 - value) AS rank,
    arg_max(value, (time - onset) * 10000 - value) AS value
FROM measurements
JOIN holds USING (variable)
JOIN cohort USING (subject_id)
WHERE time > onset + first_k * step() - greatest(hold, step()) AND time <= least(finish, onset + (last_k + 1) * step())
GROUP BY ALL;

-- The state has a laboratory value only once it is reported, and counts it as new then. Outcomes (`sampled`) and
-- proxies (`fresh`) go by the time of the sample.
CREATE TABLE latest AS
WITH in_force AS (
    SELECT
        icustay_id, variable, fresh_k, reported_k, stored_k, stale_k, rank, value,
        unnest(range(greatest(first_k, fresh_k), least(last_k + 2, greatest(stale_k, fresh_k + 1)))) AS k
    FROM winners
)
SELECT
    icustay_id, k, variable,
    arg_max(value, rank) FILTER (k < stale_k) AS sampled,
    arg_max(value, rank) FILTER (k < stale_k AND reported_k <= k) AS final,
    arg_max(value, rank) FILTER (k < stale_k AND stored_k <= k) AS charted,
    arg_max(value, rank) FILTER (fresh_k = k) AS fresh,
    bool_or(reported_k = k) AS new_final,
    bool_or(reported_k = k AND stored_k <= k) AS new_charted
FROM in_force
GROUP BY ALL;

CREATE TABLE worst AS
WITH runs AS (
    SELECT
        icustay_id, as_charted, organ, max(points) AS points,
        greatest(first_k, next_point(known - onset, step())) AS from_k,
        least(last_k + 1, next_point(until - onset, step())) AS until_k
    FROM organ_points
    JOIN cohort USING (subject_id)
    WHERE from_k < until_k
    GROUP BY ALL
)
PIVOT (SELECT icustay_id, as_charted, organ, points, unnest(range(from_k, until_k)) AS k FROM runs)
ON organ IN ('respiration', 'coagulation', 'liver', 'cardiovascular', 'cns', 'renal')
USING max(points)
GROUP BY icustay_id, as_charted, k;

CREATE TABLE running AS
WITH at_steps AS (
    SELECT
        icustay_id, as_charted, drug, dose,
        unnest(range(
            greatest(first_k, last_point(start - onset, step()) + 1, next_point(visible - onset, step())),
            least(last_k + 1, last_point(d.finish - onset, step()) + 1, next_point(withdrawn - onset, step()))
        )) AS k
    FROM drips AS d
    JOIN cohort USING (subject_id)
),
by_drug AS (SELECT icustay_id, as_charted, k, drug, max(dose) AS dose FROM at_steps GROUP BY ALL)
SELECT
    icustay_id, as_charted, k, max(drug_points(drug, dose)) AS points,
    sum(round(dose * potency(drug) * 1e6)::BIGINT) / 1e6 AS vasopressor
FROM by_drug
GROUP BY ALL;

CREATE TABLE urine AS
WITH sums AS (
    SELECT
        icustay_id, first_k, last_k,
        next_point(time - onset, step()) AS fresh_k, next_point(stored - onset, step()) AS stored_k,
        next_point(time + day() - onset, step()) AS stale_k, sum(volume)::BIGINT AS volume,
        bool_or(undrained) AS undrained
    FROM urine_output
    JOIN cohort USING (subject_id)
    WHERE stale_k > first_k AND fresh_k <= last_k
    GROUP BY ALL
),
at_steps AS (
    SELECT *, unnest(range(greatest(first_k, if(as_charted, stored_k, fresh_k)), least(last_k + 1, stale_k))) AS k
    FROM sums
    CROSS JOIN charts
)
SELECT
    icustay_id, as_charted, k, sum(volume) FILTER (fresh_k = k AND (volume > 0 OR NOT undrained)) / 1000 AS urine,
    day_of_urine(sum(volume) / 1000, bool_or(undrained)) AS urine_24h
FROM at_steps
GROUP BY icustay_id, as_charted, k;
