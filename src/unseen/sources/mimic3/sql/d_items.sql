CREATE VIEW item_labels AS SELECT itemid, label FROM raw;
