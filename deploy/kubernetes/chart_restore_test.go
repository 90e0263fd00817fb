//go:build e2e

package kubernetes

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// untilTold is a script that succeeds when it gets SIGUSR1, and in no other way.
	untilTold = `trap "exit 0" USR1; sleep 3600 & wait; exit 1`
	// gateLabel is a node label that some gangs wait for.
	gateLabel = "testbed/gate"
	// drillLabel is a label of every Pod of a restoreDrill.
	drillLabel = "drill"
)

// restoreDrill follows the steps for backup and restore in docs/helm.md, with gangs running throughout.
// Each gang has two members. It is a Job if its name ends in -job, and is submitted otherwise.
type restoreDrill struct {
	release
	backup string
}

// backUpWithGangs takes a backup in which three gangs run and two wait.
func (r release) backUpWithGangs() restoreDrill {
	d := restoreDrill{release: r, backup: filepath.Join(r.t.TempDir(), "monday")}
	d.start("early", nil)
	d.start("waited", map[string]string{gateLabel: "open"})
	d.submit("brief", nil)
	d.awaitState(events.StateRunning, "early", "early-job", "brief")
	d.awaitState(events.StateQueued, "waited", "waited-job")

	const services = "app.kubernetes.io/instance=muster,app.kubernetes.io/name=muster,app.kubernetes.io/component!=nats"
	r.Kubectl("scale", "deployment", "-l", services, "--replicas=0")
	r.Kubectl("wait", "pod", "-l", services, "--for=delete", "--timeout=2m")
	d.runOnHost("backup", d.backup)
	r.Kubectl("scale", "deployment", "-l", services, "--replicas=1")
	return d
}

// restoreAndCheck changes the gangs, loses the store, and restores the backup.
func (d restoreDrill) restoreAndCheck() {
	t := d.t
	d.Cluster.Command("kubectl", "label", "nodes", "--all", gateLabel+"=open").Run(t)
	d.start("late", nil)
	d.tellToEnd(d.work.Pods(drillLabel + "=brief"))
	d.awaitState(events.StateRunning, "waited", "waited-job", "late", "late-job")
	d.awaitState(events.StateSucceeded, "brief")
	before := d.work.Pods(drillLabel)
	require.Len(t, before.Running(), 12)

	d.Cluster.Command("helm", "uninstall", "muster", "--namespace", d.Name, "--wait").Run(t)
	d.Kubectl("delete", "pvc", "-l", "app.kubernetes.io/instance=muster,app.kubernetes.io/component=nats")
	d.provideVolumes("restored")
	d.install("muster", "--set=serviceDefaults.replicas=0")
	d.runOnHost("restore", d.backup, "--replicas=3")
	d.install("muster", "--reset-values")

	// The restored store cannot know the gang that was submitted after the backup.
	known := []string{"early", "early-job", "waited", "waited-job", "late-job"}
	d.awaitState(events.StateRunning, known...)
	d.awaitState(events.StateSucceeded, "brief")
	for _, name := range d.work.Pods(drillLabel + "=late").Names() {
		d.work.awaitEvent("Pod/"+name, "LeftRunning", "older copy")
	}
	assert.Equal(t, containerIDs(before.Running()), containerIDs(d.work.Pods(drillLabel).Running()))

	d.tellToEnd(before.Running())
	d.awaitState(events.StateSucceeded, known...)
	d.work.Kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=90s")
	d.eventually(func(c assert.TestingT) {
		assert.Empty(c, d.work.Pods(drillLabel).Live().Names(), "live Pods")
		assert.Empty(c, d.work.Services(""), "Services")
	})
	after := d.work.Pods(drillLabel)
	assert.Equal(t, containerIDs(before), containerIDs(after), "no Pod was replaced, and no container restarted")
	for _, pod := range after {
		assert.Equal(t, corev1.PodSucceeded, pod.Status.Phase, pod.Name)
	}
}

func containerIDs(pods testbed.Pods) map[string]string {
	ids := map[string]string{}
	for _, pod := range pods {
		for _, container := range pod.Status.ContainerStatuses {
			ids[pod.Name] = container.ContainerID
		}
	}
	return ids
}

// start submits the gang NAME, and creates the Job NAME-job.
func (d restoreDrill) start(name string, nodeSelector map[string]string) {
	d.submit(name, nodeSelector)
	name += "-job"
	d.work.Apply(jobWithoutRetries(name, 2, cpu("10m"), command("sh", "-c", untilTold), func(p *corev1.PodTemplateSpec) {
		p.Labels[drillLabel] = name
		p.Spec.NodeSelector = nodeSelector
	}))
}

func (d restoreDrill) submit(name string, nodeSelector map[string]string) {
	file := d.work.scriptJobFile(2, untilTold,
		"nodeSelector: "+testbed.JSON(d.t, nodeSelector), fmt.Sprintf("name: %s, labels: {%s: %[1]s}", name, drillLabel))
	d.Command("exec", "--stdin", "deploy/muster-gateway", "--", "muster", "submit", "-").WithStdin(file).Run(d.t)
}

func (d restoreDrill) tellToEnd(pods testbed.Pods) {
	for _, name := range pods.Names() {
		// The container's end may kill the command before it returns. The Pod's status shows whether it worked.
		_, _ = d.work.Command("exec", name, "--", "kill", "-USR1", "1").Try()
	}
}

// awaitState waits until each of the gangs is in the state, and in its first attempt.
func (d restoreDrill) awaitState(state events.State, names ...string) {
	d.t.Helper()
	for _, name := range names {
		d.eventually(func(c assert.TestingT) {
			output, err := d.Command("exec", "deploy/muster-gateway", "--", "muster", "get", "-o", "json", d.work.gang(name)).Try()
			if assert.NoError(c, err) {
				gang := testbed.Decode[query.Gang](d.t, output)
				assert.Equal(c, state, gang.State, "%s: %s", name, gang.Message)
				assert.Equal(c, 1, gang.Attempt, name)
			}
		})
	}
}

// runOnHost runs a muster command outside the cluster, which reaches NATS through kubectl port-forward.
func (d restoreDrill) runOnHost(args ...string) {
	t := d.t
	t.Helper()
	forwardArgs := d.Command("port-forward", "--address=127.0.0.1", natsPods[0], ":4222").Args
	forward := exec.Command(forwardArgs[0], forwardArgs[1:]...)
	forward.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	forward.Stderr = t.Output()
	output, err := forward.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, forward.Start())
	defer func() {
		require.NoError(t, forward.Process.Kill())
		assert.EqualError(t, forward.Wait(), "signal: killed", "kubectl port-forward ended by itself")
	}()
	firstLine, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(firstLine)
	require.NotEmpty(t, address, firstLine)

	url := "nats://" + d.token("nats-token") + "@" + address
	testbed.Command{Args: append([]string{d.program}, args...), Env: []string{"NATS_URL=" + url}}.Run(t)
}
