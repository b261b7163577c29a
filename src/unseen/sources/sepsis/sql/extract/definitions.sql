-- Times are whole seconds, and each table of common.py is a view under its own name. Sums are taken
-- over integers and ties are broken by value, so that no result depends on the order in which threads finish.
CREATE MACRO hour() AS 3600;
CREATE MACRO day() AS 86400;
CREATE MACRO span(hours) AS round(hours * 3600)::BIGINT;
CREATE MACRO step() AS span(getvariable('step_hours'));
CREATE MACRO moment(seconds) AS make_timestamp(seconds * 1000000);
CREATE MACRO microlitres(ml) AS round(ml * 1000)::BIGINT;

-- On a grid of the given spacing through zero: the first point at or after a time, and the last at or before.
CREATE MACRO next_point(instant, spacing) AS ceil(instant / spacing)::BIGINT;
CREATE MACRO last_point(instant, spacing) AS floor(instant / spacing)::BIGINT;

CREATE TYPE organ AS ENUM ('respiration', 'coagulation', 'liver', 'cardiovascular', 'cns', 'renal');

-- The chart has two views: finished, and, if the database keeps its history, as it stood at the time.
CREATE TABLE charts AS FROM (VALUES (false), (true)) AS chart(as_charted) WHERE NOT as_charted OR getvariable('has_history');

CREATE VIEW usable_readings AS SELECT * REPLACE (coalesce(reported, time) AS reported) FROM readings WHERE value IS NOT NULL;

-- SOFA (Vincent et al., Intensive Care Medicine 1996). A missing value scores 0.
CREATE MACRO respiration_points(pf_ratio, ventilated) AS CASE
    WHEN pf_ratio < 100 AND ventilated THEN 4 WHEN pf_ratio < 200 AND ventilated THEN 3
    WHEN pf_ratio < 300 THEN 2 WHEN pf_ratio < 400 THEN 1 ELSE 0 END;
CREATE MACRO platelet_points(count) AS CASE
    WHEN count < 20 THEN 4 WHEN count < 50 THEN 3 WHEN count < 100 THEN 2 WHEN count < 150 THEN 1 ELSE 0 END;
CREATE MACRO bilirubin_points(level) AS CASE
    WHEN level >= 12 THEN 4 WHEN level >= 6 THEN 3 WHEN level >= 2 THEN 2 WHEN level >= 1.2 THEN 1 ELSE 0 END;
CREATE MACRO pressure_points(mean_bp) AS CASE WHEN mean_bp < 70 THEN 1 ELSE 0 END;
CREATE MACRO drug_points(drug, dose) AS CASE
    WHEN drug IN ('norepinephrine', 'epinephrine') THEN if(dose > 0.1, 4, 3)
    WHEN drug = 'dopamine' THEN CASE WHEN dose > 15 THEN 4 WHEN dose > 5 THEN 3 ELSE 2 END
    WHEN drug = 'dobutamine' THEN 2 ELSE 0 END;
CREATE MACRO gcs_points(gcs) AS CASE
    WHEN gcs < 6 THEN 4 WHEN gcs < 10 THEN 3 WHEN gcs < 13 THEN 2 WHEN gcs < 15 THEN 1 ELSE 0 END;
CREATE MACRO creatinine_points(level) AS CASE
    WHEN level >= 5 THEN 4 WHEN level >= 3.5 THEN 3 WHEN level >= 2 THEN 2 WHEN level >= 1.2 THEN 1 ELSE 0 END;
CREATE MACRO urine_points(ml_per_day) AS CASE WHEN ml_per_day < 200 THEN 4 WHEN ml_per_day < 500 THEN 3 ELSE 0 END;

-- While irrigant is still in the bladder, the urine that was counted is only a lower limit, and cannot be judged low.
CREATE MACRO day_of_urine(ml, undrained) AS if(undrained AND urine_points(ml) > 0, NULL, ml);

-- Norepinephrine equivalents, as in mimic-code. Dobutamine is an inotrope.
CREATE MACRO potency(drug) AS CASE drug
    WHEN 'dopamine' THEN 0.01 WHEN 'phenylephrine' THEN 0.1 WHEN 'vasopressin' THEN 2.5
    WHEN 'angiotensin' THEN 10 WHEN 'dobutamine' THEN 0 ELSE 1 END;
