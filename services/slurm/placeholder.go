package slurm

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// script holds every node of the job until Muster lets go, or KillWait has passed.
//
// A plain sleep ends as soon as Slurm says so, and its nodes go to the next job while
// the Pods are still stopping. Ignoring SIGTERM in the script keeps only the first
// node, so a step on each node ignores it too. releaseSignal ends it at once.
const script = `#!/bin/sh
trap : TERM
trap "exit 0" USR1
srun sh -c 'trap "" TERM; exec sleep infinity' &
while kill -0 $! 2>/dev/null; do wait $!; done
`

const releaseSignal = "SIGUSR1"

func digest(v any) string {
	data, _ := json.Marshal(v) // text and numbers always encode
	return fmt.Sprintf("%.8x", sha256.Sum256(data))
}

// namePrefix covers the pool too, since two pools may share a Slurm.
func namePrefix(installation, pool string) string {
	return "muster-" + digest([]string{installation, pool})[:8] + "-"
}

// request is the same for two gangs if one's job would do for the other.
func request(r *gang.Record) string {
	return digest(struct {
		Queue string
		Nodes int
		*model.Placeholder
	}{r.Queue, r.Present(), r.Placeholder})
}

func (o *owner) jobName(r *gang.Record) string {
	return o.attemptPrefix(r.Ref(), r.Attempt) + request(r)
}

// attemptPrefix begins the name of each job that an attempt submits.
func (o *owner) attemptPrefix(ref gang.Ref, attempt int) string {
	return fmt.Sprintf("%s%s-%s-%d-", o.prefix, ref.Queue, ref.ID, attempt)
}

// placeholder describes a gang's job. Nothing that a user wrote goes into its script.
func (o *owner) placeholder(r *gang.Record, unusable []string) rest.Request {
	p, nodes := r.Placeholder, r.Present()
	job := rest.Request{
		Name: o.jobName(r), Script: script, Environment: []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		WorkingDir: cmp.Or(p.WorkingDir, "/tmp"), Output: "/dev/null",
		MinNodes: nodes, MaxNodes: nodes, TasksPerNode: 1, CPUsPerTask: p.CPUs, MemoryPerNode: rest.Positive(p.MemoryMiB),
		TimeLimit: rest.Positive(p.Minutes), Segment: rest.Positive(p.Segment),
		User: p.User, Group: p.Group, Account: p.Account, Partition: p.Partition, QoS: p.QoS, Reservation: p.Reservation,
		Comment: cmp.Or(p.Comment, r.Queue+"/"+r.Name), Constraints: p.Constraints, Prefer: p.Prefer, WCKey: p.WCKey,
		ExcludedNodes: excluded(r, unusable), RequiredNodes: strings.Fields(p.RequiredNodes),
	}
	if p.GPUs > 0 {
		job.TRESPerNode = fmt.Sprintf("%s:%d", strings.TrimSuffix("gres/gpu:"+p.GPUType, ":"), p.GPUs)
	}
	if p.Priority != nil {
		job.Priority = rest.Number{Set: true, Number: *p.Priority}
	}
	if p.Exclusive == "ok" {
		job.Shared = []string{"oversubscribe"}
	} else if p.Exclusive != "" {
		job.Shared = []string{p.Exclusive}
	}
	return job
}

func excluded(r *gang.Record, unusable []string) []string {
	return append(strings.Fields(r.Placeholder.ExcludedNodes), unusable...)
}

// holds reports whether a node of the job has room for a member of the role.
func holds(p *model.Placeholder, role *model.Role) bool {
	asks := role.Needs.Requests
	return asks["cpu"] <= p.CPUs*1000 && asks["memory"] <= p.MemoryMiB<<20 && asks[model.GPU] <= p.GPUs
}
