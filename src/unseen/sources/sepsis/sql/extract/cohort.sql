-- Sepsis-3: the earliest suspicion with organ failure near it, at a clock hour of the stay.
CREATE TABLE searches AS
SELECT
    icustay_id, subject_id, u.* EXCLUDE (hadm_id),
    greatest(first_hour, next_point(onset - span(getvariable('sofa_before_hours')), hour())) AS from_hour,
    least(last_hour, last_point(onset + span(getvariable('sofa_after_hours')), hour())) AS to_hour
FROM icu_stays
JOIN suspicions AS u USING (hadm_id)
WHERE adult AND first_hour IS NOT NULL AND from_hour <= to_hour;

-- Failure is a rise above a baseline. A measured one is each organ's best result in the year before SOFA is
-- first looked for, in any admission or none. An organ with no such result has a baseline of zero.
CREATE TABLE candidates AS
WITH best AS (
    SELECT
        subject_id, onset,
        min(platelet_points(value)) FILTER (variable = 'platelets') AS coagulation,
        min(bilirubin_points(value)) FILTER (variable = 'bilirubin') AS liver,
        min(creatinine_points(value)) FILTER (variable = 'creatinine') AS renal
    FROM (SELECT DISTINCT subject_id, onset FROM searches WHERE getvariable('sofa_baseline') = 'measured')
    JOIN usable_readings USING (subject_id)
    WHERE variable IN ('platelets', 'bilirubin', 'creatinine')
        AND onset - span(getvariable('sofa_before_hours')) - time BETWEEN 1 AND 365 * day()
    GROUP BY ALL
)
-- The baseline's points, in the order of the type `organ`.
SELECT s.*, [0, coalesce(coagulation, 0), coalesce(liver, 0), 0, 0, coalesce(renal, 0)] AS baseline
FROM searches AS s
LEFT JOIN best USING (subject_id, onset);

-- Points that begin on the same day last a day or more, so they overlap and merge into one run of hours.
CREATE TABLE organ_runs AS
SELECT
    subject_id, organ, points,
    next_point(min(since), hour()) AS from_hour, next_point(max(until), hour()) - 1 AS to_hour
FROM organ_points
WHERE NOT as_charted
GROUP BY subject_id, organ, points, last_point(since, day());

-- The total rises only where a run begins, so those hours and each search's first are the only ones to try.
CREATE TABLE failing_hours AS
WITH tried AS (
    SELECT subject_id, from_hour AS h FROM candidates
    UNION
    SELECT subject_id, from_hour FROM organ_runs
),
runs_by_day AS (
    SELECT *, unnest(range(last_point(from_hour, 24), last_point(to_hour, 24) + 1)) AS day FROM organ_runs
),
worst AS (
    SELECT t.subject_id, t.h, r.organ, max(r.points) AS points
    FROM tried AS t
    LEFT JOIN runs_by_day AS r
        ON r.subject_id = t.subject_id AND r.day = last_point(t.h, 24) AND t.h BETWEEN r.from_hour AND r.to_hour
    GROUP BY ALL
)
SELECT subject_id, baseline, h
FROM worst
JOIN (SELECT DISTINCT subject_id, baseline FROM candidates) USING (subject_id)
GROUP BY ALL
HAVING sum(greatest(points - baseline[enum_code(organ) + 1], 0)) >= getvariable('sofa_threshold');

CREATE TABLE septic AS
WITH met AS (
    SELECT c.*, f.h * hour() AS sofa_time
    FROM candidates AS c
    ASOF JOIN failing_hours AS f ON f.subject_id = c.subject_id AND f.baseline = c.baseline AND c.from_hour <= f.h
),
earliest AS (
    FROM met
    WHERE sofa_time <= to_hour * hour()
    QUALIFY row_number() OVER (PARTITION BY icustay_id ORDER BY onset, culture_time, date_only) = 1
)
SELECT
    s.*, onset, culture_time, antibiotic_time, sofa_time,
    greatest(suspected_time, sofa_time) AS criteria_time,
    -- Step k is at onset + k steps. The last point of the study closes a window and opens none.
    last_point(span(getvariable('hours_after')), step()) AS closing_k,
    greatest(next_point(-span(getvariable('hours_before')), step()), next_point(intime - onset, step())) AS first_k,
    least(closing_k, next_point(finish - onset, step()) - 1) AS last_k,
    greatest(first_k, next_point(criteria_time - onset, step())) AS zero_k
FROM icu_stays AS s
JOIN earliest USING (icustay_id);

-- Deaths after discharge have only a date, so all are counted in calendar days. The outcome is unknown if the
-- death is dated before time zero, or if the tables have no dates of death at all.
CREATE MACRO died_by(days_to_death, days) AS CASE
    WHEN days_to_death < 0 OR NOT EXISTS (FROM patients WHERE death_date IS NOT NULL) THEN NULL
    ELSE coalesce(days_to_death <= days, false)::DOUBLE END;

CREATE TABLE cohort AS
SELECT
    *,
    zero_k <= least(last_k, closing_k - 1) AS reaches_time_zero,
    last_point(death, day()) - last_point(least(onset + zero_k * step(), finish), day()) AS days_to_death,
    EXISTS (
        FROM input_days AS i
        WHERE i.subject_id = s.subject_id AND midnight > intime - day() AND midnight <= finish
    ) AS inputs_charted
FROM septic AS s
WHERE first_k <= last_k;

CREATE TABLE outcomes AS
SELECT
    icustay_id, deathtime IS NOT NULL AS died_in_hospital,
    died_by(days_to_death, 28) AS died_28d, died_by(days_to_death, 90) AS died_90d
FROM cohort;

CREATE VIEW remaining AS
SELECT
    count(*) AS "ICU stays",
    count(*) FILTER (complete) AS "With an admission, a birth date, and times in and out",
    count(*) FILTER (adult) AS "Adults",
    count(*) FILTER (adult AND first_hour IS NOT NULL) AS "With a charted heart rate",
    count(*) FILTER (adult AND first_hour IS NOT NULL AND hadm_id IN (SELECT hadm_id FROM prescribed))
        AS "With prescriptions on record, without which infection is unknown",
    count(*) FILTER (adult AND first_hour IS NOT NULL AND hadm_id IN (SELECT hadm_id FROM suspicions))
        AS "With suspected infection in the admission",
    (SELECT count(*) FROM septic) AS "With organ failure near the suspicion (Sepsis-3)",
    (SELECT count(*) FROM cohort) AS "With a step inside the stay"
FROM icu_stays;
