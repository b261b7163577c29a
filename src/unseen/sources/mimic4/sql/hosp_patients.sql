-- `anchor_age` is the age in `anchor_year`. A birthday on 1 January adds the years between that and a stay.
CREATE VIEW patients AS
SELECT
    subject_id, is_male(gender) AS male, seconds(make_date(anchor_year - anchor_age, 1, 1)) AS born,
    midnight(seconds(dod)) AS death_date
FROM raw;
