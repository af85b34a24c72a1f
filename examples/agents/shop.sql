-- A generated shop for shop.properties: 1,000 items and 20,000 orders for them.
PRAGMA journal_mode = WAL;

CREATE TABLE inventory(
  item TEXT PRIMARY KEY, on_hand INTEGER NOT NULL, reserved INTEGER NOT NULL DEFAULT 0,
  CHECK (reserved <= on_hand));
CREATE TABLE orders(
  id INTEGER PRIMARY KEY, item TEXT NOT NULL, quantity INTEGER NOT NULL,
  status TEXT NOT NULL DEFAULT 'new');
CREATE INDEX new_orders ON orders(id) WHERE status = 'new';
-- The items whose stock has changed since their availability was last published.
CREATE TABLE inventory_activity(item TEXT PRIMARY KEY);
CREATE TABLE availability(item TEXT PRIMARY KEY, available INTEGER NOT NULL, level TEXT NOT NULL);

WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
INSERT INTO inventory(item, on_hand) SELECT printf('SKU-%04d', i), i * 37 % 150 FROM n;
INSERT INTO inventory_activity SELECT item FROM inventory;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
INSERT INTO orders(id, item, quantity) SELECT i, printf('SKU-%04d', i * 7919 % 1000), 1 + i % 7 FROM n;
