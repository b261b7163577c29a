CREATE VIEW admissions AS
SELECT hadm_id, seconds(coalesce(deathtime, if(hospital_expire_flag = 1, dischtime, NULL))) AS deathtime FROM raw;
