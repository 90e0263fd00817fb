//go:build e2e

package kubernetes

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

const (
	sunk = "sunk.coreweave.com/"
	// hostLabel is a label of a fake node. Its value is the node's name in Slurm.
	hostLabel = "testbed/slurm-node"
)

// slurmFixture is a fixture that has some of Slurm's nodes to itself.
type slurmFixture struct {
	*fixture
	suite slurmSuite
	slurm *testbed.Slurm
	proxy *testbed.SlurmProxy
	// block is the block of the first fake nodes. pair is the value of pairLabel on the fixture's two kubelets.
	block block
	pair  string
	// hosts has Slurm's name for each node.
	hosts     map[string]string
	tokenFile string
}

// withFakeNodes reserves a block, and adds fake nodes for its first hosts. Each node has room for one member.
func (f *slurmFixture) withFakeNodes(count int, edits ...func(*corev1.Node)) *slurmFixture {
	reserved := f.suite.reserveBlock(f.t)
	if f.nodes == nil {
		f.nodes = f.UseFakeNodes()
		f.block = reserved
	}
	f.t.Cleanup(func() { f.Kubectl("delete", "nodes", "--wait=false", "-l", testbed.OwnerLabel+"="+f.Name) })
	for _, host := range reserved.hosts()[:count] {
		f.addNode(host, edits...)
	}
	return f
}

func (f *slurmFixture) addNode(host string, edits ...func(*corev1.Node)) {
	labelHost := func(n *corev1.Node) { n.Labels[hostLabel] = host }
	added := f.nodes.Add(1, append(edits, labelHost)...)
	f.hosts[added[0]] = host
}

// withKubelets reserves two real nodes, which have the same names in Slurm.
func (f *slurmFixture) withKubelets() *slurmFixture {
	f.pair = <-f.suite.pairs
	f.t.Cleanup(func() {
		defer func() { f.suite.pairs <- f.pair }()
		f.Kubectl("delete", "jobs,leaderworkersets,pods", "--all")
		f.suite.resetNodes(f.t, f.allHosts())
	})
	for name := range strings.FieldsSeq(f.Kubectl("get", "nodes", "-l", pairLabel+"="+f.pair, "-o", "jsonpath={..metadata.name}")) {
		f.hosts[name] = name
	}
	f.RestrictToNodes(pairLabel, f.pair)
	return f
}

// slurmSettings are settings with more fields for the pool's slurm section.
type slurmSettings struct {
	settings
	slurm string
}

func (f *slurmFixture) start() *slurmFixture { return f.startWith(slurmSettings{}) }

func (f *slurmFixture) startWith(o slurmSettings) *slurmFixture {
	f.t.Helper()
	f.proxy = f.slurm.Proxy(f.t)
	f.tokenFile = filepath.Join(f.t.TempDir(), "token")
	f.writeToken(f.slurm.Token(f.t, time.Hour))
	if f.nodes != nil {
		o.slurm = "nodeLabel: " + hostLabel + ", " + o.slurm
	}
	o.pool = "hpc"
	o.top = o.top + "\n" + slurmPool(f.proxy.URL, f.tokenFile, o.slurm)
	f.fixture.startWith(o.settings)
	return f
}

func slurmPool(url, tokenFile, fields string) string {
	return fmt.Sprintf("pools: [{name: hpc, slurm: {url: %q, user: root, tokenFile: %q, %s}}]", url, tokenFile, fields)
}

func (f *slurmFixture) writeToken(token string) {
	require.NoError(f.t, os.WriteFile(f.tokenFile, []byte(token+"\n"), 0o600))
}

func (f *slurmFixture) deleteWorkloads() {
	f.t.Helper()
	if f.nodes != nil {
		f.nodes.KeepTerminating.Store(false)
	}
	f.Kubectl("delete", "jobs,leaderworkersets,deployments,pods", "--all", "--wait=false")
	f.awaitJobs()
}

func (f *slurmFixture) allHosts() []string { return slices.Sorted(maps.Values(f.hosts)) }

// runSlurm runs one of Slurm's commands, and returns its output.
func (f *slurmFixture) runSlurm(args ...string) string {
	f.t.Helper()
	return strings.TrimSpace(f.slurm.Command(args...).Run(f.t))
}

// sbatch submits a job that is not Muster's. Unless the flags say otherwise, it needs all the fixture's nodes to itself.
func (f *slurmFixture) sbatch(flags ...string) (id string) {
	f.t.Helper()
	partition := "main"
	if f.nodes != nil {
		partition = f.block.partition()
	}
	return f.runSlurm(append([]string{"sbatch", "--parsable", "--output=/dev/null", "--wrap=exec sleep 600", "--exclusive", "--partition=" + partition,
		fmt.Sprint("--nodes=", len(f.hosts)), "--nodelist=" + strings.Join(f.allHosts(), ",")}, flags...)...)
}

// occupyNodes is like sbatch, and waits until the job runs.
func (f *slurmFixture) occupyNodes(flags ...string) (id string) {
	f.t.Helper()
	id = f.sbatch(flags...)
	f.awaitState(id, "RUNNING")
	return id
}

// jobs returns the ids of the Slurm jobs that Muster has submitted for the fixture.
func (f *slurmFixture) jobs(flags ...string) []string {
	f.t.Helper()
	return f.slurm.JobIDs(f.t, "-"+f.Name+"-", flags...)
}

// awaitJobs waits until squeue shows exactly these of Muster's jobs for the fixture.
func (f *slurmFixture) awaitJobs(ids ...string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) { assert.ElementsMatch(c, ids, f.jobs(), "Slurm's jobs") })
}

func (f *slurmFixture) state(job string) string {
	f.t.Helper()
	return f.slurm.Job(f.t, job)["JobState"]
}

func (f *slurmFixture) awaitState(job string, states ...string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) { assert.Contains(c, states, f.state(job), "the state of job %s", job) })
}

// awaitReleased waits until a job has ended. That must happen soon, which shows that Muster
// released the job, and that neither KillWait nor keepAllocation ran out.
func (f *slurmFixture) awaitReleased(job string) {
	f.t.Helper()
	began := time.Now()
	f.awaitState(job, "COMPLETED", "CANCELLED")
	assert.Less(f.t, time.Since(began), 20*time.Second, "the time to release job %s", job)
}

// awaitPolls waits for Muster to poll Slurm several times. A test can then assert that something has not happened.
func (f *slurmFixture) awaitPolls(count int) {
	f.t.Helper()
	want := f.polls() + count
	f.eventually(func(c assert.TestingT) { assert.GreaterOrEqual(c, f.polls(), want, "polls") })
}

func (f *slurmFixture) polls() int { return f.calls("GET", "/jobs/state") }

// owners counts the owners that the pool has had. In a short test with few jobs, only a new owner lists all jobs.
func (f *slurmFixture) owners() int {
	return len(slices.DeleteFunc(f.proxy.Calls(), func(call string) bool { return !strings.HasSuffix(call, "/jobs/") }))
}

func (f *slurmFixture) calls(method, part string) int {
	return len(slices.DeleteFunc(f.proxy.Calls(), func(call string) bool {
		return !strings.HasPrefix(call, method) || !strings.Contains(call, part)
	}))
}

// allocatedGang is a running gang, and the Slurm job that it runs in.
type allocatedGang struct {
	id, job string
	pods    testbed.Pods
}

func (f *slurmFixture) awaitAllocated(workload string, size int) allocatedGang {
	f.t.Helper()
	id, pods := f.awaitRunning(workload, size)
	return f.assertInOneJob(id, pods)
}

// assertInOneJob asserts that the gang has one Pod on each node of one running Slurm job, and that each Pod names that job.
func (f *slurmFixture) assertInOneJob(id string, pods testbed.Pods) allocatedGang {
	f.t.Helper()
	job := f.muster.Get(id).SlurmJobID
	require.NotEmpty(f.t, job, "the gang's slurmJobId")
	var hosts []string
	for _, pod := range pods {
		assert.Equal(f.t, job, pod.Annotations[sunk+"slurm-job-id"], pod.Name)
		hosts = append(hosts, f.hosts[pod.Spec.NodeName])
	}
	shown := f.slurm.Job(f.t, job)
	assert.Equal(f.t, "RUNNING", shown["JobState"])
	assert.ElementsMatch(f.t, f.slurm.Hosts(f.t, shown["NodeList"]), hosts)
	return allocatedGang{id, job, pods}
}

// awaitSubmitted is awaitAllocated for an attempt of a submitted gang.
func (f *slurmFixture) awaitSubmitted(id string, attempt int) allocatedGang {
	f.t.Helper()
	f.eventLog.AwaitAttempt(id, attempt)
	return f.assertInOneJob(id, f.Pods(gangSelector(id)).Running())
}

// awaitPending waits until a workload's gang has a Slurm job that is pending for the reason.
func (f *slurmFixture) awaitPending(workload string, reason events.Reason) (job string) {
	f.t.Helper()
	f.awaitUnbound(workload, events.SlurmReason(string(reason)))
	job = f.muster.Get(f.gang(workload)).SlurmJobID
	require.NotEmpty(f.t, job, "the gang's slurmJobId")
	return job
}

// awaitJobDeleted waits until a Kubernetes Job is gone, or is being deleted.
func (f *slurmFixture) awaitJobDeleted(name string) {
	f.t.Helper()
	f.eventually(func(c assert.TestingT) {
		if out := f.Kubectl("get", "job", name, "--ignore-not-found", "-o", "json"); out != "" {
			assert.NotNil(c, testbed.Decode[batchv1.Job](f.t, out).DeletionTimestamp, "the Job is deleted")
		}
	})
}

// submitRejected submits a job file that must be rejected, and returns what "muster submit" printed.
func (f *slurmFixture) submitRejected(file string) string {
	f.t.Helper()
	_, err := f.muster.Command("submit", "-").WithStdin(file).Try()
	require.ErrorContains(f.t, err, "exit status 1")
	return err.Error()
}

// awaitInvalid waits for Events that reject a Job with these words, and then asserts that nothing is bound or submitted to Slurm.
func (f *slurmFixture) awaitInvalid(name string, words ...string) {
	f.t.Helper()
	for _, word := range words {
		f.awaitEvent("Job/"+name, "SunkGangValidationFailed", word)
	}
	assert.Empty(f.t, f.pods(name).Bound().Names(), "bound Pods")
	assert.Empty(f.t, f.jobs(), "Slurm's jobs")
}
