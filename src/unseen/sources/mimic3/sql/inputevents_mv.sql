-- MetaVision charts each infusion from its start to its end. A rewritten row is not in the finished chart, but
-- stood in it until `withdrawn`; one without that date is dropped. Only rewritten rows should end before they
-- start: any row that does is taken as given in one instant.
CREATE VIEW _events AS
SELECT
    *, seconds(starttime) AS start, if(statusdescription = 'Rewritten', seconds(comments_date), NULL) AS withdrawn,
    TRY_CAST(left(ordercategoryname, 2) AS INTEGER) AS category
FROM raw
WHERE statusdescription IS DISTINCT FROM 'Rewritten' OR comments_date IS NOT NULL;

-- Categories 2 to 4 are crystalloids, boluses and colloids. Elsewhere the same items carry drugs.
CREATE VIEW infusions AS
WITH doses AS (
    SELECT * REPLACE (if(substance = 'fluid' AND category IS NULL, 'unknown category', status) AS status)
    FROM inputs_of('_events')
    WHERE substance <> 'fluid' OR (substance = 'fluid' AND coalesce(category BETWEEN 2 AND 4, true))
)
SELECT
    *, seconds(greatest(starttime, endtime)) AS finish, seconds(coalesce(storetime, starttime)) AS stored,
    if(is_usable(status), quantity, NULL) AS value, if(patientweight BETWEEN 20 AND 400, patientweight, NULL) AS weight
FROM doses;

-- From 6 on, the categories are blood, drugs, nutrition, drinks and the totals of other departments.
CREATE VIEW unlisted AS
SELECT subject_id, itemid, 'MetaVision' AS system, ml
FROM inputs_of('_events')
WHERE role IS NULL AND withdrawn IS NULL AND coalesce(category < 6, true) AND ml > 0;

CREATE VIEW input_days AS SELECT DISTINCT subject_id, midnight(seconds(starttime)) AS midnight FROM raw;
