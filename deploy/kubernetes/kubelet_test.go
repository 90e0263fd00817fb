//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// TestKubelet137 has a kubelet of Kubernetes 1.37. It needs root.
func TestKubelet137(t *testing.T) {
	suite := newSuite(t, testbed.Kubernetes137, "KUBELETS=1")
	version := suite.cluster.Command("kubectl", "get", "node", "n1", "-o", "jsonpath={.status.nodeInfo.kubeletVersion}").Run(t)
	require.Contains(t, version, "v1.37.")
	suite.runParallel(t, map[string]testFunc{
		"it declares the feature that a Pod needs": testKubeletDeclaresFeature,
		"it takes up the claim of a plain GPU Pod": testKubeletReadsExtendedClaim,
		"the leader example":                       testLeaderExample,
	})
}

func testKubeletDeclaresFeature(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").start()
	f.Apply(job("train", 1, small, command("true"), restartingAllContainers))
	f.eventLog.Await(f.gang("train"), events.Succeeded)
}

// No driver runs, so the kubelet gets only as far as looking for the driver of the device that was allocated.
func testKubeletReadsExtendedClaim(t *testing.T, suite testSuite) {
	f := suite.newFixture(t, "").withGPUClass()
	f.Apply(f.resourceSlice("n1", "a"))
	f.start()
	f.Apply(job("train", 1, f.gpus(1), command("true")))
	f.eventually(func(c assert.TestingT) {
		assert.Regexp(c, fmt.Sprintf("FailedPrepareDynamicResources: .*%s is not registered", f.Name), f.Events("kubelet"))
	})
	assert.Equal(t, []string{"n1/d0 for 1"}, f.allocatedDevices())
}
