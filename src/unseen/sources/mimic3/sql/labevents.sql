CREATE VIEW _events AS SELECT * EXCLUDE (value), value AS result, false AS in_error FROM raw;

-- The table has no time of storage, so a result counts as known when the sample was taken.
CREATE VIEW readings AS SELECT *, time AS stored FROM readings_of('_events');
