-- The state in one view of the chart. `latest_values` is the table `latest` with a column per variable.
CREATE MACRO states(latest_values, charted) AS TABLE
WITH scored AS (
    SELECT
        g.icustay_id, g.k,
        v.* EXCLUDE (icustay_id, k, sofa_respiration, ventilated),
        coalesce(v.ventilated, 0) AS ventilated,
        coalesce(r.vasopressor, 0) AS vasopressor,
        u.urine,
        -- Less than a day of urine is not judged against daily cut-offs.
        if(g.time >= (g.first_hour + 24) * hour(), u.urine_24h, NULL) AS urine_24h,
        coalesce(v.sofa_respiration, 0)::INTEGER AS sofa_respiration,
        r.points AS drug_points
    FROM grid AS g
    LEFT JOIN query_table(latest_values) AS v USING (icustay_id, k)
    LEFT JOIN (FROM running WHERE as_charted = charted) AS r USING (icustay_id, k)
    LEFT JOIN (FROM urine WHERE as_charted = charted) AS u USING (icustay_id, k)
)
SELECT
    s.* EXCLUDE (drug_points),
    platelet_points(platelets) AS sofa_coagulation,
    bilirubin_points(bilirubin) AS sofa_liver,
    greatest(pressure_points(mean_bp), s.drug_points) AS sofa_cardiovascular,
    gcs_points(gcs) AS sofa_cns,
    greatest(creatinine_points(creatinine), urine_points(urine_24h)) AS sofa_renal,
    sofa_respiration + sofa_coagulation + sofa_liver + sofa_cardiovascular + sofa_cns + sofa_renal AS sofa,
    greatest(sofa_respiration, w.respiration) + greatest(sofa_coagulation, w.coagulation)
    + greatest(sofa_liver, w.liver) + greatest(sofa_cardiovascular, w.cardiovascular)
    + greatest(sofa_cns, w.cns) + greatest(sofa_renal, w.renal) AS sofa_24h
FROM scored AS s
LEFT JOIN (FROM worst WHERE as_charted = charted) AS w USING (icustay_id, k);

-- Columns of the chart as it stood are null if the database keeps no history.
CREATE MACRO if_history(cell) AS if(getvariable('has_history'), cell, NULL);

CREATE VIEW steps AS
SELECT
    c.subject_id, g.icustay_id, moment(g.time) AS time, c.system,
    g.k >= zero_k AS eligible,
    g.k < closing_k AS decision,
    least(step(), g.finish - g.time) / hour() AS window_hours,
    g.finish <= g.time + step() AS terminal,
    terminal AND c.died AS died,
    c.inputs_charted, c.age, c.male::DOUBLE AS male, g.k * step() / hour() AS hours_since_onset,
    coalesce(COLUMNS('^fluid_(?:ml|previous|24h)$'), 0),
    if_history(coalesce(COLUMNS('^fluid_.*_as_charted$'), 0)) AS "\0",
    step() / hour() AS step_hours,
    final.* EXCLUDE (icustay_id, k),
    charted.* EXCLUDE (icustay_id, k),
    fresh.* EXCLUDE (icustay_id, k),
    sampled.sofa AS sofa_outcome,
    sampled.sofa - sampled.sofa_cardiovascular + pressure_points(sampled.mean_bp) AS sofa_without_drugs,
    coalesce(v.given, false)::DOUBLE AS vasopressor_given,
    if_history(coalesce(v.given_as_charted, false)::DOUBLE) AS vasopressor_given_as_charted,
    second.* EXCLUDE (icustay_id, k),
    outcomes.* EXCLUDE (icustay_id)
FROM grid AS g
JOIN cohort AS c USING (icustay_id)
JOIN outcomes USING (icustay_id)
LEFT JOIN fluids USING (icustay_id, k)
LEFT JOIN vasopressors AS v USING (icustay_id, k)
LEFT JOIN second USING (icustay_id, k)
JOIN states('latest_final', false) AS final USING (icustay_id, k)
JOIN states('latest_sampled', false) AS sampled USING (icustay_id, k)
LEFT JOIN (
    SELECT icustay_id, k, COLUMNS(* EXCLUDE (icustay_id, k)) AS "\0_as_charted"
    FROM states('latest_charted', true)
    WHERE getvariable('has_history')
) AS charted USING (icustay_id, k)
LEFT JOIN (SELECT * REPLACE (k - 1 AS k) FROM latest_fresh) AS fresh USING (icustay_id, k)
WHERE g.k <= last_k;

CREATE VIEW cohort_table AS
SELECT
    subject_id, hadm_id, icustay_id, moment(onset) AS onset, moment(culture_time) AS culture_time,
    moment(antibiotic_time) AS antibiotic_time, moment(sofa_time) AS sofa_time,
    if(reaches_time_zero, moment(onset + zero_k * step()), NULL) AS time_zero,
    moment(intime) AS intime, moment(finish) AS end_time, died_in_icu, died_in_hospital,
    age, male::DOUBLE AS male, system, inputs_charted, died AND NOT died_in_icu AS died_soon_after, died_28d, died_90d
FROM cohort
JOIN outcomes USING (icustay_id);
