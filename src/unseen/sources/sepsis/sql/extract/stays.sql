-- Every ICU stay, and the suspicions of infection in each admission.
CREATE TABLE monitored AS
-- A row without an icustay_id belongs to the stay that its time falls in.
SELECT icustay_id, min(time) AS first_time, max(time) AS last_time
FROM (
    SELECT icustay_id, time FROM usable_readings WHERE variable = 'heart_rate' AND icustay_id IS NOT NULL
    UNION ALL
    SELECT s.icustay_id, c.time
    FROM usable_readings AS c
    JOIN stays AS s ON s.subject_id = c.subject_id AND c.time BETWEEN s.intime AND s.outtime
    WHERE c.variable = 'heart_rate' AND c.icustay_id IS NULL
)
GROUP BY ALL;

-- A death at exactly noon or midnight may be known only by its date. If a pulse was charted within a day after
-- it, the death moves to the last pulse. Any other time is believed, since organ donors keep their pulse.
CREATE TABLE deaths AS
SELECT
    hadm_id, any_value(subject_id) AS subject_id,
    greatest(deathtime, max(last_time) FILTER (deathtime % (12 * hour()) = 0 AND last_time < deathtime + day()))
        AS time
FROM admissions
JOIN stays USING (hadm_id)
LEFT JOIN monitored USING (icustay_id)
WHERE deathtime IS NOT NULL
GROUP BY hadm_id, deathtime;

CREATE TABLE icu_stays AS
SELECT
    s.*, p.male, d.time AS deathtime,
    -- The patient's death, in any admission or after it. One with only a date counts from the start of that day.
    coalesce(d.time, earliest.time, p.death_date) AS death,
    -- Completed years. Seconds do not overflow at the shifted ages of 300, as nanoseconds do.
    date_sub('year', moment(p.born), moment(s.intime))::DOUBLE AS true_age,
    least(true_age, getvariable('age_cap')) AS age,
    least(s.outtime, d.time) AS finish,
    coalesce(d.time <= s.outtime, false) AS died_in_icu,
    died_in_icu OR coalesce(
        getvariable('death_after_discharge_hours') > 0
        AND death BETWEEN last_point(s.outtime, day()) * day()
            AND s.outtime + span(getvariable('death_after_discharge_hours')),
        false
    ) AS died,
    next_point(m.first_time, hour()) AS first_hour,
    next_point(m.last_time, hour()) AS last_hour,
    coalesce(s.intime < s.outtime AND p.born IS NOT NULL AND a.hadm_id IS NOT NULL, false) AS complete,
    complete AND true_age >= getvariable('min_age') AS adult
FROM stays AS s
LEFT JOIN patients AS p ON p.subject_id = s.subject_id
LEFT JOIN admissions AS a ON a.hadm_id = s.hadm_id
LEFT JOIN deaths AS d ON d.hadm_id = s.hadm_id
LEFT JOIN (SELECT subject_id, min(time) AS time FROM deaths GROUP BY ALL) AS earliest
    ON earliest.subject_id = s.subject_id
LEFT JOIN monitored AS m ON m.icustay_id = s.icustay_id;

-- An event with only a date has surely happened only when its day ends.
CREATE MACRO happened(instant, date_only) AS
    instant + if(date_only AND getvariable('dated_events') = 'end_of_day', day(), 0);

CREATE TABLE suspicions AS
SELECT
    c.hadm_id, c.time AS culture_time, c.date_only, min(a.time) AS antibiotic_time,
    if(getvariable('onset') = 'earlier', least(c.time, min(a.time)), c.time) AS onset,
    greatest(happened(c.time, c.date_only), min(happened(a.time, a.date_only))) AS suspected_time
FROM cultures AS c
JOIN antibiotics AS a USING (hadm_id)
WHERE (getvariable('screening_cultures') OR NOT c.screen)
    AND a.time - c.time BETWEEN -span(getvariable('antibiotic_before_hours'))
    AND if(c.date_only, span(getvariable('antibiotic_after_date_hours')), span(getvariable('antibiotic_after_hours')))
GROUP BY c.hadm_id, c.time, c.date_only;
