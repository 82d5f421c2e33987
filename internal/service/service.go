// Package service wires the broker, the engine and the servers into one running
// Freshet.
package service

import (
	"errors"
	"log/slog"
)

// Options says where a service keeps its data and what it listens on. A listen
// address with port 0 gets a free port.
type Options struct {
	DataDir     string
	Brokers     []string // none: start the embedded broker on KafkaListen
	KafkaListen string
	SQLListen   string
	HTTPListen  string
	MemoryBytes int64        // 0 for the default
	Logger      *slog.Logger // nil for no logging
}

// Service is a running Freshet.
type Service struct{ kafkaAddr, sqlAddr, httpAddr string }

// Start returns once SQL is served.
func Start(Options) (*Service, error) { return nil, errors.New("no engine is wired in") }

// KafkaAddr returns the embedded broker's address, or the first of Brokers.
func (s *Service) KafkaAddr() string { return s.kafkaAddr }

// SQLAddr returns the address of the Postgres protocol.
func (s *Service) SQLAddr() string { return s.sqlAddr }

// HTTPAddr returns the address of the metrics and health endpoints.
func (s *Service) HTTPAddr() string { return s.httpAddr }

// Close stops everything that Start started, and waits for it.
func (s *Service) Close() error { return nil }
