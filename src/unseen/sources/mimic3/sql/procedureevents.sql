CREATE VIEW _events AS
SELECT
    subject_id, itemid, if(at_end, endtime, starttime) AS charttime, storetime,
    NULL::VARCHAR AS result, 1 AS valuenum, false AS in_error
FROM raw
JOIN reading_items USING (itemid)
WHERE statusdescription IS DISTINCT FROM 'Rewritten';

CREATE VIEW readings AS SELECT *, stored_at(charttime, storetime) AS stored FROM readings_of('_events');
