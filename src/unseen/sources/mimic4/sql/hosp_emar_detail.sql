-- An event has one row for what was due, and one for each product that was scanned.
CREATE MACRO number_in(amount, unit, wanted) AS if(plain(unit) = wanted, TRY_CAST(amount AS DOUBLE), NULL);

CREATE VIEW emar_amounts AS
SELECT
    subject_id, emar_id,
    max(number_in(infusion_rate, coalesce(infusion_rate_unit, dose_due_unit), 'ml/hr')) AS rate,
    max(number_in(dose_due, dose_due_unit, 'ml/hr')) AS rate_due,
    sum(number_in(dose_given, coalesce(dose_given_unit, product_unit), 'ml')) AS ml_given,
    max(number_in(dose_due, dose_due_unit, 'ml')) AS ml_due,
    sum(number_in(dose_given, dose_given_unit, 'g')) AS grams_given,
    max(number_in(dose_due, dose_due_unit, 'g')) AS grams_due,
    max(number_in(product_amount_given, product_unit, 'ml')) AS bag_ml
FROM (SELECT DISTINCT * FROM raw)
GROUP BY ALL;
