-- Fluids (value in ml) and vasoactive drugs (value as a rate). A rewritten row is not in the finished chart,
-- but stood in it until `withdrawn`; one without that date is dropped. Only rewritten rows should end before
-- they start: any row that does is taken as given in one instant.
CREATE TABLE inputs AS
SELECT
    subject_id, coalesce(d.drug, 'fluid') AS substance,
    seconds(starttime) AS start, seconds(greatest(starttime, endtime)) AS finish,
    seconds(coalesce(storetime, starttime)) AS stored,
    if(statusdescription = 'Rewritten', seconds(comments_date), NULL) AS withdrawn,
    CASE
        WHEN starttime IS NULL THEN NULL
        WHEN d.drug IS NULL THEN if(amount >= 0, amount * v.factor, NULL)
        ELSE rate * r.factor
    END AS value,
    r.needs_weight, if(patientweight BETWEEN 20 AND 400, patientweight, NULL) AS weight,
    (statusdescription IS DISTINCT FROM 'Rewritten' OR comments_date IS NOT NULL)
    -- Categories 02 to 04 are crystalloids, boluses and colloids. Elsewhere the same items carry drugs.
    AND (d.drug IS NOT NULL OR (f.itemid IS NOT NULL AND left(ordercategoryname, 2) IN ('02', '03', '04'))) AS wanted
FROM raw
LEFT JOIN drugs AS d USING (itemid)
LEFT JOIN fluids AS f USING (itemid)
LEFT JOIN rate_units AS r ON r.unit = coalesce(unit_key(rateuom), d.unit)
LEFT JOIN volume_units AS v ON v.unit = unit_key(amountuom);

SELECT * EXCLUDE (wanted) FROM inputs WHERE wanted
UNION ALL BY NAME
-- The days on which any input was charted.
SELECT DISTINCT subject_id, 'any' AS substance, midnight(start) AS start, 0 AS value FROM inputs;
