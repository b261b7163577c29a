CREATE VIEW patients AS
SELECT subject_id, is_male(gender) AS male, seconds(dob) AS born, midnight(seconds(dod)) AS death_date FROM raw;
