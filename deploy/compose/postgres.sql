-- The shop's own database, which Debezium captures.
CREATE TABLE products (id INT PRIMARY KEY, name TEXT, category TEXT, price NUMERIC(10, 2));
CREATE TABLE orders (id SERIAL PRIMARY KEY, product_id INT REFERENCES products, quantity INT);

INSERT INTO products VALUES (1, 'Atlas', 'Books', 24.50), (2, 'Trowel', 'Garden', 8.00), (3, 'Kettle', 'Kitchen', 31.99);
INSERT INTO orders (product_id, quantity) VALUES (1, 2), (2, 1), (3, 1), (1, 1);
