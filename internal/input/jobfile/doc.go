// Package jobfile checks a job file and turns it into pieces of gangs, or into a list
// of all its faults. It does no I/O, and the same file and rules always give the same pieces.
//
// A gang can be written in three forms, and each has its own reader:
//
//	short.go     Muster's short form, with roles                     [Read]
//	armada.go    Armada's form, with jobs and annotations            [Read]
//	adopted.go   the annotations of a Pod that Muster did not create [ReadPod]
//
// The readers share gang_fields.go, which makes the gang's [model.Spec], and role.go,
// which makes each [model.Role]. Each other file checks one thing: what the queue may
// use, a Pod spec, annotations, or what a member asks of Slurm.
//
// # Adding a field
//
// For a field of the whole gang, follow the example of maxRestarts:
//
//  1. Add it to [model.Spec], with omitempty. If all members of an Armada gang must
//     agree on it, add it to [model.Spec.CheckAgrees] too.
//  2. Short form: add it to shortFile, in short.go.
//  3. Armada's form and Pods: add an annotation to the constants and to gangAnnotations, in annotations.go.
//  4. In gang_fields.go, add it to gangFields, say where each form keeps it in shortGangFields
//     and annotatedGangFields, and check it and copy it into the spec in readPolicies.
//
// For a field of one role, add it to shortRole in short.go. If the field changes the Pod, as
// shm does, apply it in shortFile.podSpec, in short_pod.go. Otherwise, as for endsGang,
// add it to [model.Role] and copy it in readShortRole.
//
// In both cases, add the field to everyShortField in short_test.go and to docs/job-files.md.
package jobfile
