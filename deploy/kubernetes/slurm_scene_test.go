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
	// hostLabel has, on a fake node, its name in Slurm.
	hostLabel = "testbed/slurm-node"
)

// slurmScene is a scene with some of Slurm's nodes to itself.
type slurmScene struct {
	*scene
	bed   slurmBed
	slurm *testbed.Slurm
	proxy *testbed.SlurmProxy
	// block is that of the first fake nodes, and pair that of the kubelets.
	block block
	pair  string
	// hosts has Slurm's name for each node.
	hosts     map[string]string
	tokenFile string
}

// fake adds nodes that are the first of a block. Each holds one member.
func (s *slurmScene) fake(count int, edits ...func(*corev1.Node)) *slurmScene {
	lent := s.bed.borrow(s.t)
	if s.nodes == nil {
		s.nodes, s.block = s.UseFakeNodes(), lent
	}
	s.t.Cleanup(func() { s.Kubectl("delete", "nodes", "--wait=false", "-l", testbed.OwnerLabel+"="+s.Name) })
	for _, host := range lent.hosts()[:count] {
		s.addNode(host, edits...)
	}
	return s
}

func (s *slurmScene) addNode(host string, edits ...func(*corev1.Node)) {
	s.hosts[s.nodes.Add(1, append(edits, func(n *corev1.Node) { n.Labels[hostLabel] = host })...)[0]] = host
}

// real takes two kubelets, which have the same names in Slurm.
func (s *slurmScene) real() *slurmScene {
	s.pair = <-s.bed.pairs
	s.t.Cleanup(func() {
		defer func() { s.bed.pairs <- s.pair }()
		s.Kubectl("delete", "jobs,leaderworkersets,pods", "--all")
		s.bed.clear(s.t, s.allHosts())
	})
	for name := range strings.FieldsSeq(s.Kubectl("get", "nodes", "-l", pairLabel+"="+s.pair, "-o", "jsonpath={..metadata.name}")) {
		s.hosts[name] = name
	}
	s.Confine(pairLabel, s.pair)
	return s
}

// slurmSettings add fields for the pool's slurm.
type slurmSettings struct {
	settings
	slurm string
}

func (s *slurmScene) start() *slurmScene { return s.startWith(slurmSettings{}) }

func (s *slurmScene) startWith(o slurmSettings) *slurmScene {
	s.t.Helper()
	s.proxy, s.tokenFile = s.slurm.Proxy(s.t), filepath.Join(s.t.TempDir(), "token")
	s.writeToken(s.slurm.Token(s.t, time.Hour))
	if s.nodes != nil {
		o.slurm = "nodeLabel: " + hostLabel + ", " + o.slurm
	}
	o.pool, o.top = "hpc", o.top+"\n"+slurmPool(s.proxy.URL, s.tokenFile, o.slurm)
	s.scene.startWith(o.settings)
	return s
}

func slurmPool(url, tokenFile, fields string) string {
	return fmt.Sprintf("pools: [{name: hpc, slurm: {url: %q, user: root, tokenFile: %q, %s}}]", url, tokenFile, fields)
}

func (s *slurmScene) writeToken(token string) {
	require.NoError(s.t, os.WriteFile(s.tokenFile, []byte(token+"\n"), 0o600))
}

func (s *slurmScene) leave() {
	s.t.Helper()
	if s.nodes != nil {
		s.nodes.Linger.Store(false)
	}
	s.Kubectl("delete", "jobs,leaderworkersets,deployments,pods", "--all", "--wait=false")
	s.awaitJobs()
}

func (s *slurmScene) allHosts() []string { return slices.Sorted(maps.Values(s.hosts)) }

// run runs one of Slurm's commands.
func (s *slurmScene) run(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.slurm.Command(args...).Run(s.t))
}

// sbatch submits somebody else's job, which wants the whole of all the scene's nodes.
func (s *slurmScene) sbatch(flags ...string) (id string) {
	s.t.Helper()
	partition := "main"
	if s.nodes != nil {
		partition = s.block.partition()
	}
	return s.run(append([]string{"sbatch", "--parsable", "--output=/dev/null", "--wrap=exec sleep 600", "--exclusive", "--partition=" + partition,
		fmt.Sprint("--nodes=", len(s.hosts)), "--nodelist=" + strings.Join(s.allHosts(), ",")}, flags...)...)
}

// occupy is sbatch for a job that runs at once.
func (s *slurmScene) occupy(flags ...string) (id string) {
	s.t.Helper()
	id = s.sbatch(flags...)
	s.awaitState(id, "RUNNING")
	return id
}

// jobs are the ids of those that Muster has made for the scene.
func (s *slurmScene) jobs(flags ...string) []string {
	s.t.Helper()
	return s.slurm.Queue(s.t, "-"+s.Name+"-", flags...)
}

// awaitJobs waits until squeue shows just these.
func (s *slurmScene) awaitJobs(ids ...string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) { assert.ElementsMatch(c, ids, s.jobs(), "Slurm's jobs") })
}

func (s *slurmScene) state(job string) string {
	s.t.Helper()
	return s.slurm.Job(s.t, job)["JobState"]
}

func (s *slurmScene) awaitState(job string, states ...string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) { assert.Contains(c, states, s.state(job), "the state of job %s", job) })
}

// awaitReleased also wants it to be soon, so that neither KillWait nor keepAllocation can be what ended the job.
func (s *slurmScene) awaitReleased(job string) {
	s.t.Helper()
	began := time.Now()
	s.awaitState(job, "COMPLETED", "CANCELLED")
	assert.Less(s.t, time.Since(began), 20*time.Second, "the time to release job %s", job)
}

// awaitPolls gives Muster some chances to do what it must not.
func (s *slurmScene) awaitPolls(count int) {
	s.t.Helper()
	want := s.polls() + count
	s.eventually(func(c assert.TestingT) { assert.GreaterOrEqual(c, s.polls(), want, "polls") })
}

func (s *slurmScene) polls() int { return s.calls("GET", "/jobs/state") }

func (s *slurmScene) calls(method, part string) int {
	return len(slices.DeleteFunc(s.proxy.Calls(), func(call string) bool {
		return !strings.HasPrefix(call, method) || !strings.Contains(call, part)
	}))
}

// allocated is a running gang, and the Slurm job that it runs in.
type allocated struct {
	id, job string
	pods    testbed.Pods
}

func (s *slurmScene) awaitAllocated(workload string, size int) allocated {
	s.t.Helper()
	id, pods := s.awaitRunning(workload, size)
	return s.inItsJob(id, pods)
}

// inItsJob wants a gang's Pods to be one on each node of one running job, and to say which.
func (s *slurmScene) inItsJob(id string, pods testbed.Pods) allocated {
	s.t.Helper()
	job := s.muster.Get(id).SlurmJobID
	require.NotEmpty(s.t, job, "the gang's slurmJobId")
	var hosts []string
	for _, pod := range pods {
		assert.Equal(s.t, job, pod.Annotations[sunk+"slurm-job-id"], pod.Name)
		hosts = append(hosts, s.hosts[pod.Spec.NodeName])
	}
	shown := s.slurm.Job(s.t, job)
	assert.Equal(s.t, "RUNNING", shown["JobState"])
	assert.ElementsMatch(s.t, s.slurm.Hosts(s.t, shown["NodeList"]), hosts)
	return allocated{id, job, pods}
}

// awaitSubmitted is awaitAllocated for an attempt of a submitted gang.
func (s *slurmScene) awaitSubmitted(id string, attempt int) allocated {
	s.t.Helper()
	s.stories.AwaitAttempt(id, attempt)
	return s.inItsJob(id, s.Pods(ofGang(id)).Running())
}

// awaitPending waits until a workload's gang has a job, and Slurm's reason for its waiting.
func (s *slurmScene) awaitPending(workload string, reason events.Reason) (job string) {
	s.t.Helper()
	s.awaitUnbound(workload, events.SlurmReason(string(reason)))
	job = s.muster.Get(s.gang(workload)).SlurmJobID
	require.NotEmpty(s.t, job, "the gang's slurmJobId")
	return job
}

// awaitJobDeleted waits until Kubernetes has no such Job, or none but one that is on its way out.
func (s *slurmScene) awaitJobDeleted(name string) {
	s.t.Helper()
	s.eventually(func(c assert.TestingT) {
		if out := s.Kubectl("get", "job", name, "--ignore-not-found", "-o", "json"); out != "" {
			assert.NotNil(c, testbed.Decode[batchv1.Job](s.t, out).DeletionTimestamp, "the Job is deleted")
		}
	})
}

// rejection is what "muster submit" says of a job file that it must reject.
func (s *slurmScene) rejection(file string) string {
	s.t.Helper()
	_, err := s.muster.Command("submit", "-").With(file).Try()
	require.ErrorContains(s.t, err, "exit status 1")
	return err.Error()
}

// awaitInvalid waits until a Job is refused with these words, and then wants no trace of it in Slurm.
func (s *slurmScene) awaitInvalid(name string, words ...string) {
	s.t.Helper()
	for _, word := range words {
		s.awaitEvent("Job/"+name, "SunkGangValidationFailed", word)
	}
	assert.Empty(s.t, s.pods(name).Bound().Names(), "bound Pods")
	assert.Empty(s.t, s.jobs(), "Slurm's jobs")
}
