//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

// chartSlurm is Helm's flags for a pool named hpc.
func chartSlurm(url string) []string {
	return []string{"--set=slurmSecret=slurm",
		fmt.Sprintf(`--set-json=config.pools=[{"name":"hpc","slurm":{"url":%q,"user":"root","tokenFile":"/etc/slurm-tokens/hpc"}}]`, url)}
}

func testSlurmChart(s *slurmScene) {
	t := s.t
	s.real().bed.in(t, releaseNamespace).Confine(pairLabel, s.pair)
	r := newRelease(s.bed.bed, s.scene)
	setToken := func(token string) {
		r.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: slurm}, stringData: {hpc: %q}}", token))
	}
	setToken(s.slurm.Token(t, time.Second))
	r.install("muster", append(chartSlurm(s.Cluster.Admit(t, s.slurm.URL)), "--set=config.clusters[0].pool=hpc,nats.replicas=1")...)
	in := " --namespace=" + s.Name
	r.checkAccess(map[string]string{
		"muster-bind delete jobs" + in:                "yes",
		"muster-bind delete jobs --namespace=default": "no",
		"muster-observe delete jobs" + in:             "no",
	})
	service := r.Pods("app.kubernetes.io/component=slurm")[0]
	assert.Equal(t, new(false), service.Spec.AutomountServiceAccountToken)
	assert.Equal(t, []string{service.Name}, strings.Fields(r.Kubectl("get", "pods", "-o",
		`go-template={{range $p := .items}}{{range .spec.volumes}}{{if .secret}}{{$p.metadata.name}} {{end}}{{end}}{{end}}`)), "who has the token")

	s.Apply(job("train", 2, sleeper...))
	s.eventually(func(c assert.TestingT) {
		out, err := r.Command("exec", "deploy/muster-gateway", "--", "muster", "why", "-o", "json", s.gang("train")).Try()
		assert.Contains(c, out, events.ReasonSlurmUnavailable, err)
	})
	setToken(s.slurm.Token(t, time.Hour))
	r.Kubectl("annotate", "pod", service.Name, "token=new") // or the kubelet would look only in a minute
	slurmJob := s.awaitPods("train", 2, 0)[0].Annotations[sunk+"slurm-job-id"]
	s.awaitJobs(slurmJob)
	assert.Zero(t, r.Pod(service.Name).Status.ContainerStatuses[0].RestartCount)

	s.run("scancel", slurmJob)
	s.awaitJobDeleted("train")
	s.awaitTeardown(slurmJob)
}
