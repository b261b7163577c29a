-- Orders of fluid and of parenteral nutrition, whose rows in eMAR have no name.
CREATE VIEW bag_orders AS
SELECT subject_id, poe_id, coalesce(plain(order_subtype) = 'iv fluids', false) AS is_fluid FROM raw;
