SELECT subject_id, CASE upper(gender) WHEN 'M' THEN 1 WHEN 'F' THEN 0 END AS male, seconds(dob) AS born FROM raw;
