-- Measurements made of several rows. Each looks only backwards, and is stored or reported when its last part is.

-- Glasgow coma scale. A part that is absent comes from the previous entry, if within 6 h, and is otherwise
-- normal. An intubated patient (verbal 0) cannot be assessed and scores 15.
CREATE TABLE coma AS
WITH entries AS (
    SELECT
        subject_id, time, max(stored) AS stored,
        max(value) FILTER (variable = 'gcs_eyes') AS eyes,
        max(value) FILTER (variable = 'gcs_verbal') AS verbal,
        max(value) FILTER (variable = 'gcs_motor') AS motor
    FROM usable_readings
    WHERE variable IN ('gcs_eyes', 'gcs_verbal', 'gcs_motor')
    GROUP BY ALL
),
partial AS (FROM entries WHERE eyes + verbal + motor IS NULL),
completed AS (
    SELECT
        e.subject_id, e.time, greatest(e.stored, if(e.time - p.time < 6 * hour(), p.stored, NULL)) AS stored,
        e.time - p.time < 6 * hour() AS recent,
        recent AND p.verbal IS DISTINCT FROM 0 AS assessed,
        coalesce(e.eyes, if(assessed, p.eyes, NULL), 4) AS eyes,
        coalesce(e.verbal, if(recent, p.verbal, NULL), 5) AS verbal,
        coalesce(e.motor, if(assessed, p.motor, NULL), 6) AS motor
    FROM partial AS e
    ASOF LEFT JOIN entries AS p ON p.subject_id = e.subject_id AND e.time > p.time
)
SELECT subject_id, time, stored, if(verbal = 0, 15, eyes + verbal + motor) AS value
FROM (FROM completed UNION ALL BY NAME FROM entries WHERE eyes + verbal + motor IS NOT NULL);

-- 1 for a ventilator setting; 0 for an extubation, or for an oxygen device with no setting beside it.
CREATE TABLE ventilator AS
SELECT subject_id, time, max(stored) AS stored, if(bool_or(variable = 'extubation'), 0, max(value)) AS value
FROM usable_readings
WHERE variable IN ('ventilator', 'extubation')
GROUP BY ALL;

-- PaO2/FiO2 of arterial gases. A gas with no specimen type counts as arterial from 60 mmHg, which venous
-- blood rarely reaches.
CREATE TABLE gases AS
WITH samples AS (
    SELECT
        subject_id, time, max(reported) AS reported,
        min(value) FILTER (variable = 'gas_po2') AS po2,
        max(value) FILTER (variable = 'gas_fio2') AS fio2,
        max(value) FILTER (variable = 'gas_arterial') AS arterial
    FROM usable_readings
    WHERE variable IN ('gas_po2', 'gas_fio2', 'gas_arterial')
    GROUP BY subject_id, time, sample
    HAVING po2 IS NOT NULL AND coalesce(arterial = 1, po2 >= 60)
),
oxygen AS (
    SELECT subject_id, time, max(stored) AS stored, max(value) AS fio2
    FROM usable_readings
    WHERE variable = 'fio2'
    GROUP BY ALL
)
SELECT
    g.subject_id, g.time, g.reported, round(100 * g.po2 / coalesce(g.fio2, o.fio2), 3) AS value,
    coalesce(v.value = 1 AND g.time - v.time < span(getvariable('ventilation_hold_hours')), false) AS ventilated,
    greatest(g.reported, if(g.fio2 IS NULL, o.stored, NULL), v.stored) AS stored
FROM samples AS g
ASOF LEFT JOIN oxygen AS o ON o.subject_id = g.subject_id AND g.time >= o.time
ASOF LEFT JOIN ventilator AS v ON v.subject_id = g.subject_id AND g.time >= v.time
WHERE g.fio2 IS NOT NULL OR g.time - o.time <= span(getvariable('fio2_hold_hours'));

-- Irrigant is set only against what drains with it. Drainage is urine once all that went in has come out, so the
-- urine so far is the highest balance so far. After a day with no irrigation the account starts anew.
CREATE TABLE urine_output AS
WITH entries AS (
    SELECT
        subject_id, time, max(stored) AS stored, bool_or(variable = 'irrigant_out') AS drains,
        sum(microlitres(value) * if(variable = 'irrigant_out', 1, -1))::BIGINT AS change
    FROM usable_readings
    WHERE variable IN ('irrigant_in', 'irrigant_out')
    GROUP BY ALL
),
gaps AS (
    SELECT *, coalesce(time - lag(time) OVER (PARTITION BY subject_id ORDER BY time) > day(), false) AS after_gap
    FROM entries
),
accounts AS (SELECT *, count_if(after_gap) OVER (PARTITION BY subject_id ORDER BY time) AS account FROM gaps),
balances AS (
    SELECT * REPLACE (max(stored) OVER so_far AS stored), sum(change) OVER so_far AS balance
    FROM accounts
    WINDOW so_far AS (PARTITION BY subject_id, account ORDER BY time)
),
drained AS (
    SELECT *, greatest(0, max(balance) OVER before) AS earlier
    FROM balances
    WINDOW before AS (PARTITION BY subject_id, account ORDER BY time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT subject_id, time, stored, greatest(0, balance - earlier)::BIGINT AS volume, balance < earlier AS undrained
FROM drained
WHERE drains
UNION ALL
SELECT subject_id, time, stored, microlitres(value), false FROM usable_readings WHERE variable = 'urine';

CREATE VIEW measurements AS
SELECT subject_id, variable, time, reported, stored, value FROM usable_readings
UNION ALL SELECT subject_id, 'gcs', time, time, stored, value FROM coma
UNION ALL SELECT subject_id, 'ventilated', time, time, stored, value FROM ventilator
UNION ALL SELECT subject_id, 'pf_ratio', time, reported, stored, value FROM gases
UNION ALL SELECT subject_id, 'sofa_respiration', time, reported, stored, respiration_points(value, ventilated) FROM gases;

-- A drip runs in (start, finish], and can be seen from `visible` until before `withdrawn`. A rate with no end
-- holds until the drug's next entry, for a limited time. In the chart as it stood, it seems to run until that
-- entry is stored, and is then known to have `ended` earlier.
CREATE TABLE drips AS
WITH weights AS (
    SELECT subject_id, time, max(stored) AS stored, min(value) AS kg
    FROM usable_readings
    WHERE variable = 'weight'
    GROUP BY ALL
),
entries AS (
    SELECT
        subject_id, substance, start AS time, max(stored) AS stored, min(value) = 0 AS stopped,
        max(value) FILTER (needs_weight) AS whole_rate, max(value) FILTER (NOT needs_weight) AS rate
    FROM infusions
    WHERE substance <> 'fluid' AND finish IS NULL AND value IS NOT NULL
    GROUP BY subject_id, substance, start
),
held AS (
    SELECT *, lead(time) OVER drug AS next_time, lead(stored) OVER drug AS next_stored
    FROM entries
    WINDOW drug AS (PARTITION BY subject_id, substance ORDER BY time)
),
doses AS (
    SELECT
        e.subject_id, as_charted, substance AS drug, e.time AS start,
        least(e.time + span(getvariable('vasopressor_hold_hours')), if(as_charted, next_stored, next_time)) AS finish,
        if(as_charted, greatest(e.stored, if(whole_rate IS NULL, NULL, w.stored)), e.time) AS visible,
        NULL::BIGINT AS withdrawn, least(e.time + span(getvariable('vasopressor_hold_hours')), next_time) AS ended,
        greatest(rate, whole_rate / coalesce(w.kg, getvariable('default_weight_kg'))) AS dose
    FROM held AS e
    ASOF LEFT JOIN weights AS w ON w.subject_id = e.subject_id AND e.time >= w.time
    CROSS JOIN charts
    WHERE NOT stopped
    UNION ALL
    SELECT
        subject_id, as_charted, substance, start, finish, if(as_charted, stored, start), withdrawn, finish,
        value / if(needs_weight, coalesce(weight, getvariable('default_weight_kg')), 1)
    FROM infusions
    CROSS JOIN charts
    WHERE substance <> 'fluid' AND finish IS NOT NULL AND (as_charted OR withdrawn IS NULL)
)
SELECT * REPLACE (round(dose, 6) AS dose) FROM doses WHERE dose > 0;
