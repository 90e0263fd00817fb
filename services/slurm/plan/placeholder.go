package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// script holds every node of the job until Muster releases it, or KillWait has passed.
//
// A plain sleep ends as soon as Slurm says so, and its nodes go to the next job while
// the Pods are still stopping. Ignoring SIGTERM in the script keeps only the first
// node, so a step on each node ignores it too. releaseSignal ends the job at once.
//
// srun gives up if slurmctld is down for some seconds as the job starts. The job must outlast
// that, so srun is run again, unless it keeps failing too soon for that to be the cause.
// The pause is for a releaseSignal that reaches the step before the script.
const script = `#!/bin/sh
trap ending=1 TERM
trap "exit 0" USR1
refusals=0
while [ -z "$ending" ]; do
  [ $refusals -lt 3 ] || exit 1
  began=$(date +%s)
  srun sh -c 'trap "" TERM; exec sleep infinity' &
  while kill -0 $! 2>/dev/null; do wait $!; done
  [ $(($(date +%s) - began)) -ge 5 ] || refusals=$((refusals + 1))
  sleep 2 &
  wait $!
done
`

const releaseSignal = "SIGUSR1"

func digest(v any) string {
	data, _ := json.Marshal(v) // text and numbers always encode
	return fmt.Sprintf("%.8x", sha256.Sum256(data))
}

// namePrefix depends on the pool as well as the installation, since two pools may share a Slurm.
func namePrefix(installation, pool string) string {
	return "muster-" + digest([]string{installation, pool})[:8] + "-"
}

// attemptPrefix begins the name of each job that an attempt submits.
func (p *Planner) attemptPrefix(ref gang.Ref, attempt int) string {
	return fmt.Sprintf("%s%s-%s-%d-", p.prefix, ref.Queue, ref.ID, attempt)
}

// jobName is how an owner finds a job that was never recorded, so it must stay the same from release to release.
func (p *Planner) jobName(r *gang.Record) string {
	return p.attemptPrefix(r.Ref(), r.Attempt) + requestDigest(r)
}

// requestDigest is the same for two gangs if the job of either would do for the other.
func requestDigest(r *gang.Record) string {
	return digest(struct {
		Queue string
		Nodes int
		*model.Placeholder
	}{r.Queue, r.Present(), r.Placeholder})
}

// placeholder describes a gang's job. Nothing that a user wrote goes into its script.
func (p *Planner) placeholder(r *gang.Record, unusable []string) api.Request {
	asked := r.Placeholder
	request := api.Request{
		Name:          p.jobName(r),
		Script:        script,
		Environment:   []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		WorkingDir:    cmp.Or(asked.WorkingDir, "/tmp"),
		Output:        "/dev/null",
		MinNodes:      r.Present(),
		MaxNodes:      r.Present(),
		TasksPerNode:  1,
		CPUsPerTask:   asked.CPUs,
		MemoryPerNode: api.Positive(asked.MemoryMiB),
		TimeLimit:     api.Positive(asked.Minutes),
		Segment:       api.Positive(asked.Segment),
		User:          asked.User,
		Group:         asked.Group,
		Account:       asked.Account,
		Partition:     asked.Partition,
		QoS:           asked.QoS,
		Reservation:   asked.Reservation,
		Comment:       cmp.Or(asked.Comment, r.Queue+"/"+r.Name),
		Constraints:   asked.Constraints,
		Prefer:        asked.Prefer,
		WCKey:         asked.WCKey,
		ExcludedNodes: excludedNodes(r, unusable),
		RequiredNodes: strings.Fields(asked.RequiredNodes),
	}
	if asked.GPUs > 0 {
		gres := strings.TrimSuffix("gres/gpu:"+asked.GPUType, ":")
		request.TRESPerNode = fmt.Sprintf("%s:%d", gres, asked.GPUs)
	}
	if asked.Priority != nil {
		request.Priority = api.Number{Set: true, Number: *asked.Priority}
	}
	if asked.Exclusive == "ok" {
		request.Shared = []string{"oversubscribe"}
	} else if asked.Exclusive != "" {
		request.Shared = []string{asked.Exclusive}
	}
	return request
}

// excludedNodes adds the unusable nodes to those that the gang itself excludes.
func excludedNodes(r *gang.Record, unusable []string) []string {
	return append(strings.Fields(r.Placeholder.ExcludedNodes), unusable...)
}

// asProbe makes a job one that is held, and so never runs, and that no gang needs.
func (p *Planner) asProbe(request api.Request) api.Request {
	request.Name = p.prefix + "probe"
	request.Hold = true
	request.Priority = api.Number{}
	return request
}
