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
// docs/contributing.md has the steps for adding a field.
package jobfile
