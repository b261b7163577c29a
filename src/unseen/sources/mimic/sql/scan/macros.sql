-- Each file here reads the view `raw`, which is one raw table, exactly once, and ends in the rows to keep.
-- Times become whole seconds. A null `value` marks a row that was wanted but cannot be used.
CREATE MACRO seconds(moment) AS epoch_ms(moment) // 1000;
CREATE MACRO midnight(instant) AS floor(instant / 86400)::BIGINT * 86400;

-- When a row reached the chart: never before the time that it describes.
CREATE MACRO stored_at(charttime, storetime) AS seconds(greatest(charttime, storetime));

CREATE MACRO unit_key(unit) AS replace(lower(trim(unit)), '/', '');

-- Rounding removes the noise of CareVue's single precision, such as an FiO2 of 0.2099999.
CREATE MACRO converted(number, scale, shift, fraction_or_percent) AS
    round(if(fraction_or_percent AND number <= 1, 100 * number, number * scale + shift), 3);

-- CHARTEVENTS and LABEVENTS: a text that stands for a number comes first, then a constant, then the number.
CREATE MACRO readings_of(events) AS TABLE
WITH numbers AS (
    SELECT
        e.* EXCLUDE (value), i.variable, i.low, i.high,
        converted(
            coalesce(w.number, if(e.value IS NOT NULL, i.constant, NULL), if(i.words_only, NULL, e.valuenum)),
            i.scale, i.shift, i.fraction_or_percent
        ) AS number
    FROM query_table(events) AS e
    JOIN readings AS i USING (itemid)
    LEFT JOIN words AS w ON w.itemid = e.itemid AND w.text = lower(trim(e.value))
)
SELECT *, seconds(charttime) AS time, if(number BETWEEN low AND high AND time IS NOT NULL, number, NULL) AS value
FROM numbers
WHERE number IS NOT NULL;
