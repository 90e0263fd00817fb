// Package status tells the owners of workloads and Pods how their gangs stand. It writes Kubernetes
// Events, the PodScheduled condition of waiting Pods, and the status of PodGroups.
//
// Nothing that it writes steers Muster. An Event's name follows from its content, so a successor
// does not repeat an Event. Routine reports are rate-limited, and give way to starts and stops.
package status
