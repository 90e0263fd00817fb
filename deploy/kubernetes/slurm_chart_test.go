//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

// chartSlurm returns Helm's flags for a Slurm pool named hpc.
func chartSlurm(url string) []string {
	return []string{"--set=slurmSecret=slurm",
		fmt.Sprintf(`--set-json=config.pools=[{"name":"hpc","slurm":{"url":%q,"user":"root","tokenFile":"/etc/slurm-tokens/hpc"}}]`, url)}
}

func testSlurmChart(f *slurmFixture) {
	t := f.t
	f.withKubelets()
	f.suite.newFixture(t, releaseNamespace).RestrictToNodes(pairLabel, f.pair)
	r := newRelease(f.suite.testSuite, f.fixture)
	setToken := func(token string) {
		r.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: slurm}, stringData: {hpc: %q}}", token))
	}
	setToken(f.slurm.Token(t, time.Second))
	r.install("muster", append(chartSlurm(f.Cluster.ExposeToPods(t, f.slurm.URL)), "--set=config.clusters[0].pool=hpc,nats.replicas=1")...)
	in := " --namespace=" + f.Name
	r.checkAccess(map[string]string{
		"muster-bind delete jobs" + in:                "yes",
		"muster-bind delete jobs --namespace=default": "no",
		"muster-observe delete jobs" + in:             "no",
	})
	service := r.Pods("app.kubernetes.io/component=slurm")[0]
	assert.Equal(t, new(false), service.Spec.AutomountServiceAccountToken)
	assert.Equal(t, []string{service.Name}, strings.Fields(r.Kubectl("get", "pods", "-o",
		`go-template={{range $p := .items}}{{range .spec.volumes}}{{if .secret}}{{$p.metadata.name}} {{end}}{{end}}{{end}}`)), "who has the token")

	f.Apply(job("train", 2, sleepingMember...))
	f.eventually(func(c assert.TestingT) {
		out, err := r.Command("exec", "deploy/muster-gateway", "--", "muster", "why", "-o", "json", f.gang("train")).Try()
		assert.Contains(c, out, events.ReasonSlurmUnavailable, err)
	})
	setToken(f.slurm.Token(t, time.Hour))
	r.Kubectl("annotate", "pod", service.Name, "token=new") // This makes the kubelet refresh the Secret now, and not in a minute.
	slurmJob := f.awaitPods("train", 2, 0)[0].Annotations[sunk+"slurm-job-id"]
	f.awaitJobs(slurmJob)
	assert.Zero(t, r.Pod(service.Name).Status.ContainerStatuses[0].RestartCount)

	f.runSlurm("scancel", slurmJob)
	f.awaitJobDeleted("train")
	f.awaitTeardown(slurmJob)
}
