-- Treatments: in each step's window, which is the action, and for fluid also before the step, which is state.
CREATE TABLE bags AS
WITH given AS (
    SELECT subject_id, start, finish, stored, withdrawn, value AS ml, carrier_time, carrier_stored
    FROM infusions
    WHERE substance = 'fluid' AND value IS NOT NULL
)
SELECT
    icustay_id, g.* EXCLUDE (subject_id), c.finish AS stay_finish, onset,
    -- The steps whose window, or whose last 24 h, the infusion can touch.
    greatest(first_k, last_point(g.start - onset, step()) - 1) AS from_k,
    least(last_k, next_point(g.finish + day() - onset, step())) AS to_k
FROM given AS g
JOIN cohort AS c USING (subject_id)
WHERE from_k <= to_k;

-- The volume in (low, high], prorated by overlap; all or none for what is given in one instant.
CREATE MACRO volume_in(ml, start, finish, low, high) AS microlitres(CASE
    WHEN finish > start THEN ml * greatest(least(finish, high) - greatest(start, low), 0) / (finish - start)
    WHEN start > low AND start <= high THEN ml
    ELSE 0 END);

CREATE MACRO standing(stored, withdrawn, instant) AS stored <= instant AND coalesce(withdrawn > instant, true);

-- To 0.01 ml, so that rounding in the chart cannot lift exactly 250 ml over the threshold.
CREATE MACRO total_ml(volume, counts) AS round(sum(if(counts, volume, 0))::BIGINT / 1000, 2);

CREATE TABLE fluids AS
WITH parts AS (
    SELECT
        *, onset + k * step() AS time, least(time + step(), stay_finish) AS window_end,
        volume_in(ml, start, finish, time, window_end) AS in_window,
        volume_in(ml, start, finish, time - step(), time) AS in_previous,
        volume_in(ml, start, finish, time - day(), time) AS in_day,
        withdrawn IS NULL AND coalesce(carrier_time > time, true) AS in_state,
        standing(stored, withdrawn, time) AND coalesce(carrier_stored > time, true) AS in_charted_state
    FROM (SELECT *, unnest(range(from_k, to_k + 1)) AS k FROM bags)
)
SELECT
    icustay_id, k,
    total_ml(in_window, carrier_time IS NULL AND withdrawn IS NULL) AS fluid_ml,
    total_ml(in_window, carrier_time IS NULL AND standing(stored, withdrawn, time + step())) AS fluid_ml_as_charted,
    total_ml(in_previous, in_state) AS fluid_previous,
    total_ml(in_previous, in_charted_state) AS fluid_previous_as_charted,
    total_ml(in_day, in_state) AS fluid_24h,
    total_ml(in_day, in_charted_state) AS fluid_24h_as_charted
FROM parts
GROUP BY icustay_id, k;

-- The rows of a table with a start and a finish, once for each window that they can touch.
CREATE MACRO in_windows(spans) AS TABLE
SELECT *, onset + k * step() AS time, least(time + step(), stay_finish) AS window_end
FROM (
    SELECT
        s.*, icustay_id, onset, c.finish AS stay_finish,
        unnest(range(
            greatest(first_k, last_point(s.start - onset, step()) - 1),
            least(last_k, last_point(s.finish - onset, step())) + 1
        )) AS k
    FROM query_table(spans) AS s
    JOIN cohort AS c USING (subject_id)
);

-- A drip whose rate cannot be read has no dose in the state, but it was given.
CREATE VIEW vasopressor_drips AS
SELECT subject_id, as_charted, start, finish, visible, withdrawn, ended FROM drips WHERE potency(drug) > 0
UNION ALL
SELECT subject_id, as_charted, start, ended, if(as_charted, stored, start), withdrawn, ended
FROM (SELECT *, coalesce(finish, start + span(getvariable('vasopressor_hold_hours'))) AS ended FROM infusions)
CROSS JOIN charts
WHERE substance <> 'fluid' AND potency(substance) > 0 AND status IN ('out of range', 'unknown unit')
    AND (as_charted OR withdrawn IS NULL);

CREATE TABLE vasopressors AS
SELECT icustay_id, k, bool_or(NOT as_charted) AS given, bool_or(as_charted) AS given_as_charted
FROM in_windows('vasopressor_drips')
WHERE start < window_end AND if(finish <= time + step(), ended, finish) > time
    AND standing(visible, withdrawn, time + step())
GROUP BY ALL;

-- The second record speaks only of windows that it covers whole. A volume that it leaves open is unknown.
CREATE TABLE second AS
WITH parts AS (
    SELECT
        icustay_id, k, bool_or(substance = 'vasopressor') AS vasopressor,
        total_ml(volume_in(value, start, finish, time, window_end), substance = 'fluid') AS ml,
        bool_or(substance = 'fluid' AND value IS NULL) AS open
    FROM in_windows('second_record')
    WHERE finish > time AND (start < window_end OR finish <= window_end)
    GROUP BY icustay_id, k
)
SELECT
    g.icustay_id, g.k, if(open, NULL, coalesce(ml, 0)) AS fluid_ml_second_record,
    coalesce(vasopressor, false)::DOUBLE AS vasopressor_given_second_record
FROM grid AS g
JOIN second_coverage AS c
    ON c.icustay_id = g.icustay_id AND c.start <= g.time AND least(g.time + step(), g.finish) <= c.finish
LEFT JOIN parts AS p ON p.icustay_id = g.icustay_id AND p.k = g.k
WHERE g.time < g.finish;
