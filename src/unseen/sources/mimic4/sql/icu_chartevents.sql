CREATE VIEW _events AS SELECT * EXCLUDE (value), value AS result, false AS in_error FROM raw;

CREATE VIEW readings AS SELECT *, stay_id AS icustay_id, time AS stored FROM readings_of('_events');
