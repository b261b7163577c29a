-- Results go by patient and time, because many have no hadm_id. Underscores stand for text that was removed,
-- and a result that is no number is often only in the comment.
CREATE VIEW _events AS
SELECT * EXCLUDE (value), coalesce(nullif(value, '___'), comments, value) AS result, false AS in_error FROM raw;

-- `storetime` is when the laboratory reported the result. Without one it is given 6 h, which few results exceed.
CREATE VIEW readings AS
SELECT
    * REPLACE (if(status = 'read' AND storetime IS NULL, 'mended', status) AS status), specimen_id AS sample,
    stored_at(charttime, coalesce(storetime, charttime + INTERVAL 6 HOUR)) AS reported, reported AS stored
FROM readings_of('_events');
