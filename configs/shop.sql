-- A shop's revenue, kept fresh from Kafka. `freshet demo` runs this pipeline,
-- and `freshet serve --pipeline configs/shop.sql` serves it.

-- The catalogue arrives whole, as a snapshot, each time it is exported.
CREATE TABLE products (
    id       INT PRIMARY KEY,
    name     VARCHAR,
    category VARCHAR,
    price    NUMBER(10, 2)
) WITH (TOPIC = 'shop.products', FORMAT = 'json', PARTITIONS = 1);

-- Orders arrive as Debezium's change events.
CREATE TABLE orders (
    id         INT PRIMARY KEY,
    product_id INT,
    quantity   INT
) WITH (TOPIC = 'shop.orders', FORMAT = 'debezium', PARTITIONS = 1);

-- The demo ends each step with FLUSH, so under this lag a step is one refresh.
CREATE DYNAMIC TABLE product_revenue
    TARGET_LAG = '1 minute'
    REFRESH_MODE = ADAPTIVE
AS
    SELECT p.id AS product_id, p.category, COUNT(*) AS orders, SUM(o.quantity * p.price) AS revenue
    FROM orders o
    JOIN products p ON o.product_id = p.id
    GROUP BY p.id, p.category;

CREATE DYNAMIC TABLE category_revenue
    TARGET_LAG = '1 minute'
AS
    SELECT category, SUM(orders) AS orders, SUM(revenue) AS revenue
    FROM product_revenue
    GROUP BY category;

CREATE SINK product_revenue_out FROM product_revenue
    WITH (TOPIC = 'shop.revenue', FORMAT = 'json', KEY = (product_id));
