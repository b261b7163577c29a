-- The SOFA points that count towards `sofa_24h`: each from `since` until before `until`. The state has them
-- only from `known` on.

-- Urine is judged at clock hours, from the stay's 24th hour on, and only where some was charted.
CREATE TABLE low_urine AS
WITH hours AS (
    SELECT icustay_id, subject_id, first_hour, unnest(range(first_hour + 1, last_point(finish, hour()) + 1)) AS h
    FROM icu_stays
    WHERE adult AND finish >= (first_hour + 24) * hour()
),
hourly AS (
    SELECT
        subject_id, next_point(time, hour()) AS h, sum(volume)::BIGINT AS volume, max(stored) AS stored,
        bool_or(undrained) AS undrained
    FROM urine_output
    GROUP BY ALL
)
SELECT
    subject_id, h * hour() AS time, greatest(h * hour(), max(hourly.stored) OVER last_day) AS stored,
    urine_points(day_of_urine(sum(volume) OVER last_day / 1000, max(undrained) OVER last_day)) AS points
FROM hours
LEFT JOIN hourly USING (subject_id, h)
WINDOW last_day AS (PARTITION BY icustay_id ORDER BY h ROWS 23 PRECEDING)
QUALIFY points > 0 AND h >= first_hour + 24;

CREATE TABLE failures AS
WITH scored AS (
    SELECT subject_id, 'cardiovascular' AS organ, time, reported, stored, pressure_points(value) AS points
    FROM usable_readings WHERE variable = 'mean_bp'
    UNION ALL SELECT subject_id, 'cns', time, time, stored, gcs_points(value) FROM coma
    UNION ALL SELECT subject_id, 'respiration', time, reported, stored, respiration_points(value, ventilated) FROM gases
    UNION ALL SELECT subject_id, 'coagulation', time, reported, stored, platelet_points(value)
    FROM usable_readings WHERE variable = 'platelets'
    UNION ALL SELECT subject_id, 'liver', time, reported, stored, bilirubin_points(value)
    FROM usable_readings WHERE variable = 'bilirubin'
    UNION ALL SELECT subject_id, 'renal', time, reported, stored, creatinine_points(value)
    FROM usable_readings WHERE variable = 'creatinine'
    UNION ALL SELECT subject_id, 'renal', time, time, stored, points FROM low_urine
)
SELECT * REPLACE (organ::organ AS organ, points::TINYINT AS points) FROM scored WHERE points > 0;

-- A drug counts when it is running at the end of a clock hour.
CREATE VIEW organ_points AS
SELECT subject_id, as_charted, organ, points, time AS since, if(as_charted, stored, reported) AS known, time + day() AS until
FROM failures
CROSS JOIN charts
UNION ALL
SELECT
    subject_id, as_charted, 'cardiovascular'::organ, drug_points(drug, dose)::TINYINT,
    greatest((last_point(start, hour()) + 1) * hour(), visible) AS since, since,
    least(last_point(finish, hour()) * hour() + day(), withdrawn)
FROM drips
WHERE drug_points(drug, dose) > 0 AND last_point(finish, hour()) > last_point(start, hour());
