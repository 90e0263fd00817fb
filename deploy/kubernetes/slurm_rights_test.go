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

// jobSubmit is a Lua plugin for Slurm. It refuses a job whose comment is "refuse N" with the error number N.
const jobSubmit = `
function slurm_job_submit(job) return tonumber((job.comment or ""):match("^refuse (.+)$") or slurm.SUCCESS) end
function slurm_job_modify() return slurm.SUCCESS end`

// annotatedJobFile returns a job file for one member, with SUNK's annotations given as NAME=VALUE.
func (f *slurmFixture) annotatedJobFile(annotations ...string) string {
	var entries []string
	for _, annotation := range annotations {
		name, value, _ := strings.Cut(annotation, "=")
		entries = append(entries, fmt.Sprintf("%s%s: %q", sunk, name, value))
	}
	return f.jobFile(1, "annotations: {"+strings.Join(entries, ", ")+"}")
}

// createPartition creates a partition of the fixture's nodes, with more fields as in slurm.conf. It returns the name.
func (f *slurmFixture) createPartition(suffix string, fields ...string) string {
	name := f.Name + suffix
	f.runSlurm(append([]string{"scontrol", "create", "partitionname=" + name, "nodes=" + strings.Join(f.allHosts(), ",")}, fields...)...)
	return name
}

// createReservation reserves a node for one user until the test ends. It returns the reservation's name.
func (f *slurmFixture) createReservation(node int, user string) string {
	f.runSlurm("scontrol", "create", "reservation="+f.Name, "users="+user, "starttime=now", "duration=60", "nodes="+f.hosts[f.node(node)])
	f.t.Cleanup(func() {
		f.runSlurm("scancel", "--reservation="+f.Name)
		f.eventually(func(c assert.TestingT) {
			_, err := f.slurm.Command("scontrol", "delete", "reservation="+f.Name).Try()
			assert.NoError(c, err)
		})
	})
	return f.Name
}

func (f *slurmFixture) startWithAccess(access string) {
	f.startWith(slurmSettings{settings: settings{top: fmt.Sprintf("queues: [{name: %s, slurm: {%s}}]", f.Name, access)}})
}

// runAndShow runs a job file's gang and then cancels it. It returns what squeue showed of the running job, in the format.
func (f *slurmFixture) runAndShow(file, format string) string {
	f.t.Helper()
	gang := f.awaitSubmitted(f.muster.Submit(file), 1)
	shown := f.runSlurm("squeue", "--noheader", "--format="+format, "--jobs="+gang.job)
	f.muster.Command("cancel", gang.id).Run(f.t)
	f.eventLog.Await(gang.id, events.Cancelled)
	return shown
}

// submitRefused submits a job file whose gang Slurm must refuse, and returns the message of the failure.
func (f *slurmFixture) submitRefused(file string) string {
	f.t.Helper()
	return f.awaitEnd(f.muster.Submit(file), events.Failed, events.ReasonAllocationRefused).Message
}

// testOrdinaryRights has a queue that lists no partitions. Its jobs have only the user's rights, and a priority adds none.
func testOrdinaryRights(access, user string) func(*slurmFixture) {
	return func(f *slurmFixture) {
		f.withFakeNodes(2).startWithAccess(access + "priority: true")
		open := f.block.partition()
		rootOnly := f.createPartition("root", "rootonly=yes")
		admins := f.createPartition("admins", "allowgroups=root")
		reservation := f.createReservation(1, "root")

		assert.Equal(f.t, user, f.runAndShow(f.annotatedJobFile("partition="+open), "%U"))
		assert.Equal(f.t, user+" 1000", f.runAndShow(f.annotatedJobFile("partition="+open, "priority=1000"), "%U %Q"))
		assert.Contains(f.t, f.submitRefused(f.annotatedJobFile("partition="+open+","+rootOnly, "priority=1000")), "permission denied")
		for _, priority := range []string{"priority=", "priority=1000"} {
			assert.Contains(f.t, f.submitRefused(f.annotatedJobFile("partition="+rootOnly, priority)), "permission denied")
			assert.Contains(f.t, f.submitRefused(f.annotatedJobFile("reservation="+reservation, priority)), "Access denied to requested reservation")

			// Slurm accepts a job for a partition that the user's group may not use, and never starts it.
			id := f.muster.Submit(f.annotatedJobFile("partition="+admins, priority))
			f.eventually(func(c assert.TestingT) {
				assert.Contains(c, f.muster.Command("why", id).Run(f.t), "not in group permitted")
			})
			f.muster.Command("cancel", id).Run(f.t)
		}
	}
}

func testListedRights(f *slurmFixture) {
	f.withFakeNodes(2)
	rootOnly := f.createPartition("root", "rootonly=yes", "allowgroups=root")
	reservation := f.createReservation(1, "root")
	f.startWithAccess(fmt.Sprintf("partitions: [%s], reservations: [%s]", rootOnly, reservation))

	assert.Equal(f.t, rootOnly, f.runAndShow(f.annotatedJobFile(), "%P"))
	assert.Equal(f.t, reservation, f.runAndShow(f.annotatedJobFile("reservation="+reservation), "%v"))
	assert.Contains(f.t, f.submitRejected(f.annotatedJobFile("partition=high")), "slurm.partitions")
}

func testOrdinaryToken(f *slurmFixture) {
	f.withFakeNodes(1)
	token := filepath.Join(f.t.TempDir(), "token")
	require.NoError(f.t, os.WriteFile(token, []byte(f.runSlurm("scontrol", "token", "username=daemon")), 0o600))
	f.fixture.startWith(settings{pool: "hpc", top: fmt.Sprintf("pools: [{name: hpc, slurm: {url: %q, tokenFile: %q, nodeLabel: %s}}]", f.slurm.URL, token, hostLabel)})
	assert.Equal(f.t, "daemon", f.runAndShow(f.annotatedJobFile("partition="+f.block.partition()), "%u"))
}

func testPluginRefusals(f *slurmFixture) {
	f.withFakeNodes(1).start()
	assert.Contains(f.t, f.submitRefused(f.annotatedJobFile("comment=refuse -1")), "job_submit.lua")
	assert.Contains(f.t, f.submitRefused(f.annotatedJobFile("comment=refuse 4321")), "Slurm error 4321")

	// 11 is also Slurm's error number for a full job table. That error is temporary, and must not count as an outage.
	declined := f.muster.Submit(f.annotatedJobFile("comment=refuse 11"))
	assert.Contains(f.t, f.muster.AwaitReason(declined, events.SlurmReason("Declined")), "job table is full")
	f.Apply(f.job("train", 1))
	gang := f.awaitAllocated("train", 1)
	assert.Equal(f.t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running}, f.eventLog.Kinds(gang.id))
	f.muster.Command("cancel", declined).Run(f.t)
}
