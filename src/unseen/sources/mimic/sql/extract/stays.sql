-- Every ICU stay, and the suspicions of infection in each admission.
CREATE TABLE stays AS
WITH monitored AS (
    -- A row without an icustay_id belongs to the stay that its time falls in.
    SELECT icustay_id, min(time) AS first_time, max(time) AS last_time
    FROM (
        SELECT icustay_id, time FROM chartevents WHERE variable = 'heart_rate' AND icustay_id IS NOT NULL
        UNION ALL
        SELECT s.icustay_id, c.time
        FROM chartevents AS c
        JOIN icustays AS s ON s.subject_id = c.subject_id AND c.time BETWEEN s.intime AND s.outtime
        WHERE c.variable = 'heart_rate' AND c.icustay_id IS NULL
    )
    GROUP BY ALL
)
SELECT
    s.*, p.male, a.deathtime,
    -- Completed years. Seconds do not overflow at the shifted ages of 300, as nanoseconds do.
    date_sub('year', moment(p.born), moment(s.intime))::DOUBLE AS true_age,
    least(true_age, getvariable('age_cap')) AS age,
    least(s.outtime, a.deathtime) AS finish,
    coalesce(a.deathtime <= s.outtime, false) AS died,
    next_point(m.first_time, hour()) AS first_hour,
    next_point(m.last_time, hour()) AS last_hour,
    coalesce(s.intime < s.outtime AND p.born IS NOT NULL AND a.hadm_id IS NOT NULL, false) AS complete,
    complete AND true_age >= getvariable('min_age') AS adult
FROM icustays AS s
LEFT JOIN patients AS p USING (subject_id)
LEFT JOIN admissions AS a USING (hadm_id)
LEFT JOIN monitored AS m USING (icustay_id);

CREATE TABLE suspicions AS
SELECT
    c.hadm_id, c.time AS culture_time, c.date_only, min(a.time) AS antibiotic_time,
    if(getvariable('onset') = 'earlier', least(c.time, min(a.time)), c.time) AS onset
FROM microbiologyevents AS c
JOIN prescriptions AS a USING (hadm_id)
WHERE a.time - c.time BETWEEN -span(getvariable('antibiotic_before_hours'))
    AND if(c.date_only, span(getvariable('antibiotic_after_date_hours')), span(getvariable('antibiotic_after_hours')))
GROUP BY c.hadm_id, c.time, c.date_only;
