//go:build e2e

package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

// jobSubmit refuses a job whose comment is "refuse N" with the error number N.
const jobSubmit = `
function slurm_job_submit(job) return tonumber((job.comment or ""):match("^refuse (.+)$") or slurm.SUCCESS) end
function slurm_job_modify() return slurm.SUCCESS end`

// asking is a job file for one member, with SUNK's annotations as NAME=VALUE.
func (s *slurmScene) asking(annotations ...string) string {
	var entries []string
	for _, annotation := range annotations {
		name, value, _ := strings.Cut(annotation, "=")
		entries = append(entries, fmt.Sprintf("%s%s: %q", sunk, name, value))
	}
	return s.jobFile(1, "annotations: {"+strings.Join(entries, ", ")+"}")
}

// partition makes one of the scene's nodes, with more fields of slurm.conf's.
func (s *slurmScene) partition(suffix string, fields ...string) string {
	name := s.Name + suffix
	s.run(append([]string{"scontrol", "create", "partitionname=" + name, "nodes=" + strings.Join(s.allHosts(), ",")}, fields...)...)
	return name
}

// reserve keeps a node for one user until the test ends.
func (s *slurmScene) reserve(node int, user string) string {
	s.run("scontrol", "create", "reservation="+s.Name, "users="+user, "starttime=now", "duration=60", "nodes="+s.hosts[s.node(node)])
	s.t.Cleanup(func() {
		s.run("scancel", "--reservation="+s.Name)
		s.eventually(func(c assert.TestingT) {
			_, err := s.slurm.Command("scontrol", "delete", "reservation="+s.Name).Try()
			assert.NoError(c, err)
		})
	})
	return s.Name
}

func (s *slurmScene) startWithAccess(access string) {
	s.startWith(slurmSettings{settings: settings{top: fmt.Sprintf("queues: [{name: %s, slurm: {%s}}]", s.Name, access)}})
}

// ran runs a job file until it has its nodes, and returns what squeue said of its job in a format.
func (s *slurmScene) ran(file, format string) string {
	s.t.Helper()
	gang := s.awaitSubmitted(s.muster.Submit(file), 1)
	shown := s.run("squeue", "--noheader", "--format="+format, "--jobs="+gang.job)
	s.muster.Command("cancel", gang.id).Run(s.t)
	s.stories.Await(gang.id, events.Cancelled)
	return shown
}

// refusal is why Slurm refused a job file's gang.
func (s *slurmScene) refusal(file string) string {
	s.t.Helper()
	return s.awaitEnd(s.muster.Submit(file), events.Failed, events.ReasonAllocationRefused).Message
}

// testOrdinaryRights has a queue that lists no partitions. Its jobs are the user's, and a priority adds no other right.
func testOrdinaryRights(access, user string) func(*slurmScene) {
	return func(s *slurmScene) {
		s.fake(2).startWithAccess(access + "priority: true")
		open, rootOnly, admins := s.block.partition(), s.partition("root", "rootonly=yes"), s.partition("admins", "allowgroups=root")
		reservation := s.reserve(1, "root")

		assert.Equal(s.t, user, s.ran(s.asking("partition="+open), "%U"))
		assert.Equal(s.t, user+" 1000", s.ran(s.asking("partition="+open, "priority=1000"), "%U %Q"))
		assert.Contains(s.t, s.refusal(s.asking("partition="+open+","+rootOnly, "priority=1000")), "permission denied")
		for _, priority := range []string{"priority=", "priority=1000"} {
			assert.Contains(s.t, s.refusal(s.asking("partition="+rootOnly, priority)), "permission denied")
			assert.Contains(s.t, s.refusal(s.asking("reservation="+reservation, priority)), "Access denied to requested reservation")

			// Slurm takes such a job, and never starts it.
			id := s.muster.Submit(s.asking("partition="+admins, priority))
			s.eventually(func(c assert.TestingT) {
				assert.Contains(c, s.muster.Command("why", id).Run(s.t), "not in group permitted")
			})
			s.muster.Command("cancel", id).Run(s.t)
		}
	}
}

func testListedRights(s *slurmScene) {
	s.fake(2)
	rootOnly, reservation := s.partition("root", "rootonly=yes", "allowgroups=root"), s.reserve(1, "root")
	s.startWithAccess(fmt.Sprintf("partitions: [%s], reservations: [%s]", rootOnly, reservation))

	assert.Equal(s.t, rootOnly, s.ran(s.asking(), "%P"))
	assert.Equal(s.t, reservation, s.ran(s.asking("reservation="+reservation), "%v"))
	assert.Contains(s.t, s.rejection(s.asking("partition=high")), "slurm.partitions")
}

func testOrdinaryToken(s *slurmScene) {
	s.fake(1)
	token := filepath.Join(s.t.TempDir(), "token")
	require.NoError(s.t, os.WriteFile(token, []byte(s.run("scontrol", "token", "username=daemon")), 0o600))
	s.scene.startWith(settings{pool: "hpc", top: fmt.Sprintf("pools: [{name: hpc, slurm: {url: %q, tokenFile: %q, nodeLabel: %s}}]", s.slurm.URL, token, hostLabel)})
	assert.Equal(s.t, "daemon", s.ran(s.asking("partition="+s.block.partition()), "%u"))
}

func testPluginRefusals(s *slurmScene) {
	s.fake(1).start()
	assert.Contains(s.t, s.refusal(s.asking("comment=refuse -1")), "job_submit.lua")
	assert.Contains(s.t, s.refusal(s.asking("comment=refuse 4321")), "Slurm error 4321")

	// 11 is also the number for a full job table. It passes, and is no outage.
	declined := s.muster.Submit(s.asking("comment=refuse 11"))
	assert.Contains(s.t, s.muster.AwaitReason(declined, events.SlurmReason("Declined")), "job table is full")
	s.Apply(s.job("train", 1))
	gang := s.awaitAllocated("train", 1)
	assert.Equal(s.t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running}, s.stories.Kinds(gang.id))
	s.muster.Command("cancel", declined).Run(s.t)
}
