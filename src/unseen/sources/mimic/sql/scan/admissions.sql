SELECT hadm_id, seconds(deathtime) AS deathtime FROM raw;
