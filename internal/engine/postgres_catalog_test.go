package engine

import "testing"

func TestPostgresCatalogLeavesOutTemporaryTablesOfADroppedSchema(t *testing.T) {
	h := newHarness(t, Options{})
	h.must("CREATE TABLE kept (n INT); CREATE SCHEMA s; CREATE TEMPORARY TABLE t (id INT PRIMARY KEY)")
	h.client().must("DROP SCHEMA s")
	h.expect("SELECT relname FROM pg_catalog.pg_class", "KEPT")
	h.expect("SELECT COUNT(*) FROM pg_catalog.pg_constraint", "0")
}

func TestFunctionsOfRelationsPassOverOtherOIDs(t *testing.T) {
	h := newHarness(t, Options{})
	h.expect("SELECT PG_CLASS_NAME(oid) = oid::VARCHAR, PG_GET_INDEXDEF(oid) FROM pg_catalog.pg_database", "t | NULL")
}
