package debezium

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"freshet/testenv"
)

// TestMainJob runs the Compose example without its containers: PostgreSQL, through Debezium and
// Apache Kafka, into Freshet, and out to a topic. Connect and Freshet are both killed on the way.
func TestMainJob(t *testing.T) {
	s := startStack(t, postgres)
	env := testenv.Start(t, testenv.Options{Brokers: s.kafka.Brokers, Binary: testenv.Binary(t)})
	env.Exec(composeFile(t, "pipeline.sql"))
	s.query(composeFile(t, "postgres.sql"))
	s.addConnector("shop", s.settings())
	awaitSink := func() {
		t.Helper()
		for _, table := range []string{"SELECT * FROM products", "SELECT * FROM orders"} {
			s.awaitSame(env, table, table)
		}
		want := s.query(`SELECT p.category, COUNT(*), SUM(o.quantity * p.price) FROM orders o JOIN products p ON o.product_id = p.id GROUP BY p.category`)
		s.await(func() error { return difference("topic shop.revenue", publishedRevenue(s, env), want) })
	}
	random := s.random()
	awaitSink()
	trade(s, random)
	awaitSink()
	s.check(s.connect.StoreOffsets(t.Context(), "shop"))

	trade(s, random)
	s.query("TRUNCATE orders")
	trade(s, random)
	awaitSink()
	s.connect.Kill()
	trade(s, random)
	s.check(s.connect.Start(t.Context()))
	trade(s, random)
	env.Crash()
	trade(s, random)
	awaitSink()
}

// trade makes random changes to the example's tables.
func trade(s *stack, random *rand.Rand) {
	categories := []string{"Books", "Garden", "Kitchen", "Music", "Toys"}
	var script strings.Builder
	for range 300 {
		product, category, cents := 1+random.IntN(20), categories[random.IntN(len(categories))], random.IntN(10_000)
		switch someOrders := fmt.Sprint("id % 97 = ", random.IntN(97)); random.IntN(8) {
		case 0, 1:
			fmt.Fprintf(&script, "INSERT INTO products VALUES (%d, 'Thing', '%s', %d / 100.0) ON CONFLICT (id) DO UPDATE SET category = excluded.category, price = excluded.price;", product, category, cents)
		case 2:
			fmt.Fprintf(&script, "UPDATE orders SET quantity = quantity + 1 WHERE %s;", someOrders)
		case 3:
			fmt.Fprintf(&script, "DELETE FROM orders WHERE %s;", someOrders)
		case 4:
			fmt.Fprintf(&script, "UPDATE orders SET id = DEFAULT WHERE %s;", someOrders)
		default:
			fmt.Fprintf(&script, "INSERT INTO orders (product_id, quantity) SELECT id, %d FROM products WHERE id BETWEEN %d AND %[2]d + 2;", 1+random.IntN(9), product)
		}
	}
	s.query(script.String())
}

// publishedRevenue returns the rows that a consumer of the sink's topic has now.
func publishedRevenue(s *stack, env *testenv.Env) (rows [][]string) {
	for _, value := range env.Replay("shop.revenue") {
		var row struct {
			Category        string
			Orders, Revenue json.Number
		}
		s.check(json.Unmarshal([]byte(value), &row))
		rows = append(rows, []string{row.Category, row.Orders.String(), row.Revenue.String()})
	}
	return rows
}
