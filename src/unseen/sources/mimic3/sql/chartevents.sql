-- `error` is null in all of CareVue, so only a 1 sets a row aside.
CREATE VIEW _events AS SELECT * EXCLUDE (value), value AS result, error = 1 AS in_error FROM raw;

CREATE VIEW readings AS SELECT *, stored_at(charttime, storetime) AS stored FROM readings_of('_events');
