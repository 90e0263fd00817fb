// Package workload says which Pods make up a gang, and what that gang asks for.
// It has no I/O, so the same code reads the objects of a cluster and those of a file.
//
// A [Reading] depends on nothing but the objects, and takes time in proportion to the number of the
// workload's Pods. A workload never shares a Pod or a minimum with a later workload of the same name.
//
// # From a Pod to its workload
//
// A Pod names one object: its group or its controller ([Of]). If that object has a parent, as a Job
// may have a JobSet, the Pod belongs to the parent's workload ([Parent], [Reader.WorkloadFor]).
// If the object asks for no gang, each of its Pods is a gang of one.
//
// [Reader.Read] collects the workload's Pods, calls the read function of its kind for the minimum and the phase,
// and then does what all kinds share: it reads the Pods' annotations, checks them, and lists Pods and roles.
//
// # Adding a kind
//
// Each kind is in a file named kind_*.go. The other files serve all kinds.
//
//  1. Copy kind_pytorchjob.go. It has the three things that a kind needs: a [kind] value, a struct with
//     the fields that bear on the gang, and a read function. Import no module of the controller's.
//  2. Add the value to the table in kinds.go. The comments on [kind] describe the optional hooks.
//  3. If the controller puts a Pod's role or index in a label of its own, add the label in labels.go.
//  4. Add cases to TestKinds, in kinds_test.go.
//  5. Let the services list and watch the resource, in deploy/helm/templates/rbac.yaml. A kind with
//     linkByGroupName also needs get, and a kind with a status hook needs patch.
//  6. Add the kind to package manifest, for "muster lint". Its package comment has the steps.
//  7. Add a row to the table in docs/workloads.md.
package workload
