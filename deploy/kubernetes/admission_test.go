//go:build e2e

package kubernetes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

// submitWithRuntimeClass submits a pair of small members, to which admission adds the fields of a RuntimeClass.
func (f *fixture) submitWithRuntimeClass(fields string) string {
	f.Apply(fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: runc, %s}", f.Name, fields))
	return f.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, roles: [
{count: 2, image: busybox, resources: {cpu: 2}, nodeSelector: {%[2]s: %[1]s}, podSpec: {runtimeClassName: %[1]s}}]}`, f.Name, testbed.OwnerLabel))
}

func testAdmittedSelector(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	f := suite.newFakeFixture(t, 1).startWith(settings{proxy: proxy})
	id := f.submitWithRuntimeClass("scheduling: {nodeSelector: {rack: b}}")
	f.awaitWhy(id, "rack=b")
	assert.Empty(t, proxy.BoundPods())

	rack := f.nodes.Add(1, inRack("b"))
	assert.Equal(t, rack, f.awaitSelected(gangSelector(id), 2, 0).Nodes())
}

func testAdmittedOverhead(t *testing.T, suite testSuite) {
	proxy := suite.cluster.Proxy(t, "")
	f := suite.newFakeFixture(t, 1).startWith(settings{proxy: proxy})
	id := f.submitWithRuntimeClass("overhead: {podFixed: {cpu: 1}}")
	f.awaitWhy(id, "2 members with 3 cpu")
	assert.Empty(t, proxy.BoundPods())

	f.nodes.Add(1)
	assert.ElementsMatch(t, []string{f.node(0), f.node(1)}, f.awaitSelected(gangSelector(id), 2, 0).Nodes())
}

func testAdmittedPodsThatFit(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1).start()
	id := f.submitWithRuntimeClass("overhead: {podFixed: {memory: 1Mi}}")
	f.eventLog.Await(id, events.Running)
	assert.Equal(t, 1, f.muster.Get(id).Attempt)
}
