-- One dynamic mart over Kafka tables that name and type their columns differently.
-- To add a shop: create its table, add a row to SHOP_COLUMNS, and run the block again.
--
--   freshet sql -f configs/mart.sql

CREATE TABLE IF NOT EXISTS web_customers (customer_id INT PRIMARY KEY, full_name VARCHAR, email VARCHAR)
  WITH (TOPIC = 'web.customers');
CREATE TABLE IF NOT EXISTS tokyo_members ("会員番号" VARCHAR PRIMARY KEY, "名前" VARCHAR, "メール" VARCHAR)
  WITH (TOPIC = 'tokyo.members');
CREATE TABLE IF NOT EXISTS till_cards (card INT PRIMARY KEY, holder VARCHAR)
  WITH (TOPIC = 'till.cards');

-- Which column of each table plays which part. NULL says that it has none.
CREATE OR REPLACE TABLE shop_columns (shop VARCHAR PRIMARY KEY, source VARCHAR, id VARCHAR, name VARCHAR, email VARCHAR) AS
VALUES ('web',   'web_customers', 'customer_id', 'full_name', 'email'),
       ('tokyo', 'tokyo_members', '"会員番号"',  '"名前"',    '"メール"'),
       ('till',  'till_cards',    'card',        'holder',    NULL);

EXECUTE IMMEDIATE $$
DECLARE
  shops CURSOR FOR SELECT shop, source, id, name, NVL(email, 'no_email') AS email FROM shop_columns ORDER BY shop;
  branches VARCHAR;
BEGIN
  FOR s IN shops DO
    -- Each shop gets a view in the mart's shape, which keeps the names that it was created with.
    LET shaped := 'customers_of_' || s.shop;
    CREATE OR REPLACE VIEW IDENTIFIER(:shaped) AS
      SELECT :s.shop AS shop, IDENTIFIER(:s.id)::VARCHAR AS id, IDENTIFIER(:s.name) AS name, IDENTIFIER(:s.email) AS email
      FROM (SELECT *, NULL::VARCHAR AS no_email FROM IDENTIFIER(:s.source));

    -- IDENTIFIER has just checked that this is one name, so it is safe to paste.
    branches := NVL(branches || ' UNION ALL ', '') || 'SELECT * FROM ' || shaped;
  END FOR;
  EXECUTE IMMEDIATE 'CREATE OR REPLACE DYNAMIC TABLE customers TARGET_LAG = ''1 second'' AS ' || branches;
  RETURN branches;
END;
$$;
