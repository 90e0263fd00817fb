//go:build e2e

// Package testbed gives end-to-end tests real Kubernetes and Slurm clusters and real Muster
// processes. Whatever it starts ends with the test that asked for it, and a test
// that fails is shown its Pods, its Events, and Muster's events and log.
package testbed
