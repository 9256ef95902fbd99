// Package e2e tests the built binary from outside: real processes, an independent
// Kafka client, and handlers that keep their own ledger.
//
// The tests run on a fake cluster, or on the one in SLUICE_TEST_BROKERS. Those that
// need more than Go are behind the build tag "external".
package e2e
