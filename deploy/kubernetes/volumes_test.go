//go:build e2e

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

const selectedNode = `jsonpath={.metadata.annotations.volume\.kubernetes\.io/selected-node}`

// volume returns a PersistentVolume that only nodes with the label's value can reach.
// If it has no class, or the label is rack, it is reserved for the volume claim of the same name.
func (f *fixture) volume(name, class, label, value string) string {
	kept := ""
	if class == "" || label == "rack" {
		kept = fmt.Sprintf("claimRef: {namespace: %s, name: %s},", f.Name, name)
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s}, spec: {storageClassName: %q, %s
capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], local: {path: /data},
nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}}`, f.Name, name, class, kept, label, value)
}

func volumeClaim(name, class string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
spec: {storageClassName: %s, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`, name, class)
}

// storageClass returns a StorageClass that has the fixture's name, and waits for a first consumer.
func (f *fixture) storageClass(fields string) string {
	return fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, volumeBindingMode: WaitForFirstConsumer, %s}", f.Name, fields)
}

func mountClaim(claim string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	}
}

func testZonalVolume(t *testing.T, suite testSuite) {
	inZone := func(name string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = name }
	}
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inZone("east"))
	west := f.nodes.Add(2, inZone("west"))
	f.start()
	f.Apply(f.volume("data", "", corev1.LabelTopologyZone, "west"), volumeClaim("data", "''"), job("train", 2, mountClaim("data")))
	_, pods := f.awaitRunning("train", 2)
	assert.Equal(t, west, pods.Nodes())
	f.Apply(job("large", 3, mountClaim("data")))
	assert.Contains(t, f.awaitUnbound("large", events.ReasonNeverFits), "2 out of reach of its volumes")
}

// The test does the work of the provisioner.
func testProvisioning(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0)
	f.nodes.Add(2, inRack("a"))
	rack := f.nodes.Add(3, inRack("b"))
	f.start()
	f.Apply(f.storageClass("provisioner: test/disks, allowedTopologies: [{matchLabelExpressions: [{key: rack, values: [b]}]}]"),
		volumeClaim("data", f.Name), job("train", 2, mountClaim("data")))
	f.awaitOutput(rack[0], "get", "pvc", "data", "-o", selectedNode)
	f.eventually(func(c assert.TestingT) {
		assert.Contains(c, f.muster.Command("why", f.gang("train")).Run(t), "data is not yet bound")
	})

	f.Kubectl("annotate", "pvc", "data", "volume.kubernetes.io/selected-node-")
	assert.Contains(t, f.eventLog.Await(f.gang("train"), events.Requeued).Gang.Message, "gave up on "+rack[0])
	f.awaitOutput(rack[1], "get", "pvc", "data", "-o", selectedNode)
	assert.Empty(t, f.pods("train").Bound().Names())

	f.Apply(f.volume("data", f.Name, "rack", "b"))
	_, pods := f.awaitRunning("train", 2)
	assert.Equal(t, rack[1:], pods.Nodes())
}

func testProvisioningFails(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).startWith(settings{top: "startTimeout: 3s"})
	f.Apply(f.storageClass("provisioner: test/none"), volumeClaim("data", f.Name), job("train", 2, mountClaim("data")))
	assert.Contains(t, f.awaitEnd(f.gang("train"), events.Failed, events.ReasonStartTimeout).Message, "data is not yet bound")
	assert.Empty(t, f.pods("train").Bound().Names())
}

func testLocalVolumes(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3)
	f.Apply(f.storageClass("provisioner: kubernetes.io/no-provisioner"), volumeClaim("a", f.Name),
		f.volume("one", f.Name, corev1.LabelHostname, f.node(1)), f.volume("two", f.Name, corev1.LabelHostname, f.node(2)))
	f.start()
	f.Apply(podGroup("train", "minMember: 2"), pod("a", inGroup("train"), cpu("1"), mountClaim("a")), pod("b", inGroup("train"), cpu("1"), func(p *corev1.PodTemplateSpec) {
		claim := testbed.Decode[corev1.PersistentVolumeClaim](t, f.Kubectl("get", "pvc", "a", "-o", "json"))
		p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}},
		}}}
	}))
	_, pods := f.awaitRunning("train", 2)
	assert.Equal(t, []string{f.node(1), f.node(2)}, pods.Nodes())
	assert.Equal(t, []string{"Bound", "Bound"}, strings.Fields(f.Kubectl("get", "pvc", "-o", "jsonpath={.items[*].status.phase}")))
}
