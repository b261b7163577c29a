-- Results go by patient and time, because many have no hadm_id. Underscores stand for text that was removed,
-- and a result that is no number is often only in the comment.
CREATE VIEW _events AS
SELECT * EXCLUDE (value), coalesce(nullif(value, '___'), comments, value) AS result, false AS in_error FROM raw;

CREATE VIEW readings AS SELECT *, specimen_id AS sample, time AS stored FROM readings_of('_events');
