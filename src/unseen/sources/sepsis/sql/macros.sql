-- What every database's scan may use. items.py makes the tables of items, words and units.
CREATE MACRO seconds(moment) AS epoch_ms(moment::TIMESTAMP) // 1000;
CREATE MACRO midnight(instant) AS floor(instant / 86400)::BIGINT * 86400;
CREATE MACRO plain(words) AS lower(trim(words));

-- When a row reached the chart: never before the time that it describes.
CREATE MACRO stored_at(charttime, storetime) AS seconds(greatest(charttime, storetime));

CREATE MACRO is_male(gender) AS CASE plain(gender) WHEN 'm' THEN 1 WHEN 'f' THEN 0 END;

CREATE MACRO is_antibiotic(drug, route) AS
    regexp_matches(lower(drug), getvariable('antibiotics'))
    AND NOT regexp_matches(lower(drug), getvariable('not_antibiotics'))
    AND NOT regexp_full_match(coalesce(plain(route), ''), getvariable('local_routes'));

CREATE MACRO is_screen(description) AS coalesce(regexp_matches(lower(description), getvariable('screens')), false);

-- A result beyond an assay's range, such as `<5` or `GREATER THAN 10`, which remarks may follow.
CREATE MACRO assay_limit(result) AS TRY_CAST(replace(regexp_extract(
    plain(result), '^(?:[<>]=?|(?:less|greater|more) than) *((?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d+)?)(?:$|[^\d,:/])', 1
), ',', '') AS DOUBLE);
CREATE MACRO below_limit(result) AS regexp_matches(plain(result), '^(<[^=]|less)');

-- Rounding removes the noise of CareVue's single precision, such as an FiO2 of 0.2099999.
CREATE MACRO converted(number, scale, shift, fraction_or_percent) AS
    round(if(fraction_or_percent AND number <= 1, 100 * number, number * scale + shift), 3);

-- Readings, from events with an itemid, a charttime, a text `result`, a `valuenum` and a flag `in_error`.
-- A text that stands for a number comes first, then a constant, then the number, then an assay's limit.
CREATE MACRO readings_of(events) AS TABLE
WITH listed AS (
    SELECT e.*, i.* EXCLUDE (itemid), if(i.has_words, plain(e.result), NULL) AS word
    FROM query_table(events) AS e
    JOIN reading_items AS i USING (itemid)
),
parsed AS (
    SELECT
        e.*,
        CASE
            WHEN w.number IS NOT NULL THEN w.number
            WHEN constant IS NOT NULL THEN if(result IS NOT NULL OR valuenum IS NOT NULL, constant, NULL)
            ELSE coalesce(valuenum, TRY_CAST(result AS DOUBLE))
        END AS stated
    FROM listed AS e
    LEFT JOIN words AS w USING (itemid, word)
    WHERE w.number IS NOT NULL OR NOT words_only
),
numbers AS (
    SELECT *, converted(coalesce(stated, assay_limit(result)), scale, shift, fraction_or_percent) AS number
    FROM parsed
),
judged AS (
    SELECT
        *,
        CASE
            WHEN in_error THEN 'marked as an error'
            WHEN number IS NULL THEN if(result IS NULL, 'empty', 'not a number')
            WHEN charttime IS NULL THEN 'no time'
            WHEN number NOT BETWEEN low AND high THEN 'out of range'
            WHEN stated IS NULL THEN 'mended'
            ELSE 'read'
        END AS status
    FROM numbers
)
SELECT
    *, seconds(charttime) AS time,
    -- `<20` is just under 20, so that it falls on the right side of a score's cut-off.
    CASE status WHEN 'read' THEN number WHEN 'mended' THEN number - if(below_limit(result), 0.001, 0) END AS value
FROM judged;

CREATE MACRO unit_key(unit) AS replace(plain(unit), '/', '');
CREATE MACRO is_usable(status) AS status IN ('read', 'mended');

-- Inputs, from events with an itemid, a `start`, an amount and a rate with their units. A listed substance gets
-- a `quantity`, in ml or as a rate, and a status. Any row gets `ml`, if its amount is a volume.
CREATE MACRO inputs_of(events) AS TABLE
WITH spellings AS (
    SELECT spelling, u.* EXCLUDE (unit)
    FROM (SELECT amountuom AS spelling FROM query_table(events) UNION SELECT rateuom FROM query_table(events))
    JOIN units AS u ON u.unit = unit_key(spelling)
    UNION FROM units
),
listed AS (
    SELECT
        e.*, i.* EXCLUDE (itemid), coalesce(e.amountuom, 'ml') AS amount_unit,
        coalesce(e.rateuom, i.unit) AS rate_unit
    FROM query_table(events) AS e
    LEFT JOIN input_items AS i USING (itemid)
),
measured AS (
    SELECT
        e.*, amount * v.factor AS ml, v.factor IS NOT NULL AS is_volume, r.needs_weight,
        coalesce(r.factor = 1 AND rate > hourly_above, false) AS hourly,
        if(substance = 'fluid', ml, rate * r.factor / if(hourly, 60, 1)) AS quantity
    FROM listed AS e
    LEFT JOIN (FROM spellings WHERE measure = 'volume') AS v ON v.spelling = e.amount_unit
    LEFT JOIN spellings AS r ON r.spelling = e.rate_unit AND r.measure = e.measure
)
SELECT
    *,
    CASE
        WHEN substance IS NULL THEN NULL
        WHEN start IS NULL THEN 'no time'
        WHEN if(substance = 'fluid', amount, rate) IS NULL THEN if(substance = 'fluid', 'empty', 'no rate')
        WHEN quantity IS NULL THEN 'unknown unit'
        -- A rate for the whole patient is judged as if for 80 kg.
        WHEN quantity / if(needs_weight, 80, 1) NOT BETWEEN 0 AND most THEN 'out of range'
        WHEN hourly THEN 'mended'
        ELSE 'read'
    END AS status
FROM measured;
