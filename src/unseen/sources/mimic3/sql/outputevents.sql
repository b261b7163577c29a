CREATE VIEW _events AS
SELECT * EXCLUDE (value), NULL::VARCHAR AS result, value AS valuenum, iserror = 1 AS in_error FROM raw;

CREATE VIEW readings AS SELECT *, stored_at(charttime, storetime) AS stored FROM readings_of('_events');
