// Package prebind does for a gang what kube-scheduler does for a Pod in its PreBind phase: before any
// Pod is bound, it binds the Pods' volume claims and allocates devices to their resource claims. It makes a claim
// for the extended resources that a node has only as devices. It also releases the resource claims that Kubernetes would not.
//
// Package claims makes the choices, and this package writes them. Every write fails if its
// object has changed since it was read, so every method may be repeated.
package prebind
