// Package confluent checks Freshet against Confluent's own clients, the Python package
// confluent-kafka, on Apache Kafka. It has only tests. The schema registry in them is
// franz-go's fake, which follows Confluent's in its contexts, references and GUIDs.
//
// The tests run the Python that FRESHET_TEST_PYTHON names, or else python3, and skip
// unless it has the packages of requirements.txt.
package confluent
