// Package network creates and deletes the Services and Ingresses of the Pods that Muster creates.
//
// They have the names that Armada gives them. Each is owned by its member's Pod, so Kubernetes deletes
// it with the Pod at the latest. Every method may be repeated.
package network
