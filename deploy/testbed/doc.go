//go:build e2e

// Package testbed gives end-to-end tests real Kubernetes and Slurm clusters, and real Muster processes.
//
// Whatever it starts ends with the test that asked for it. When a test fails, the testbed logs the
// test's Pods and Kubernetes Events, and Muster's events and log.
package testbed
