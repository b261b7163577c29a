-- IV fluid: in each step's window, which is the action, and before the step, which is state.
CREATE TABLE infusions AS
WITH given AS (
    SELECT subject_id, start, finish, stored, withdrawn, value AS ml FROM inputevents_mv WHERE substance = 'fluid'
    UNION ALL BY NAME
    SELECT subject_id, time AS start, time AS finish, stored, value AS ml, carrier_time, carrier_stored
    FROM inputevents_cv WHERE substance = 'fluid'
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
    FROM (SELECT *, unnest(range(from_k, to_k + 1)) AS k FROM infusions)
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
