-- PARTITIONS lets Freshet create a topic that Debezium has not written to yet.
CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR, category VARCHAR, price NUMBER(10, 2))
    WITH (TOPIC = 'shop.public.products', FORMAT = 'debezium', PARTITIONS = 1);

CREATE TABLE orders (id INT PRIMARY KEY, product_id INT, quantity INT)
    WITH (TOPIC = 'shop.public.orders', FORMAT = 'debezium', PARTITIONS = 1);

CREATE DYNAMIC TABLE revenue TARGET_LAG = '5 seconds' AS
    SELECT p.category, COUNT(*) AS orders, SUM(o.quantity * p.price) AS revenue
    FROM orders o
    JOIN products p ON o.product_id = p.id
    GROUP BY p.category;

CREATE SINK revenue_out FROM revenue WITH (TOPIC = 'shop.revenue');
