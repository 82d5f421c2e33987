// Package debezium holds the tests that run Freshet behind the real Debezium: PostgreSQL or MySQL,
// Kafka Connect and Apache Kafka, all from package rig. The connectors have the settings in
// deploy/compose, and the source database gives the expected answers.
package debezium
