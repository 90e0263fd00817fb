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

// volume can be reached where a label has a value. With no class, it is kept for the claim of its name.
func (s *scene) volume(name, class, label, value string) string {
	kept := ""
	if class == "" || label == "rack" {
		kept = fmt.Sprintf("claimRef: {namespace: %s, name: %s},", s.Name, name)
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s}, spec: {storageClassName: %q, %s
capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], local: {path: /data},
nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}}`, s.Name, name, class, kept, label, value)
}

func volumeClaim(name, class string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
spec: {storageClassName: %s, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`, name, class)
}

// storageClass has the scene's name, and waits for a first consumer.
func (s *scene) storageClass(fields string) string {
	return fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, volumeBindingMode: WaitForFirstConsumer, %s}", s.Name, fields)
}

func mounting(claim string) edit {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
	}
}

func testZonalVolume(t *testing.T, b bed) {
	inZone := func(name string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Labels[corev1.LabelTopologyZone] = name }
	}
	s := b.fake(t, 0)
	s.nodes.Add(2, inZone("east"))
	west := s.nodes.Add(2, inZone("west"))
	s.start()
	s.Apply(s.volume("data", "", corev1.LabelTopologyZone, "west"), volumeClaim("data", "''"), job("train", 2, mounting("data")))
	_, pods := s.awaitRunning("train", 2)
	assert.Equal(t, west, pods.Nodes())
	s.Apply(job("large", 3, mounting("data")))
	assert.Contains(t, s.awaitUnbound("large", events.ReasonNeverFits), "2 out of reach of its volumes")
}

// The test is the provisioner.
func testProvisioning(t *testing.T, b bed) {
	s := b.fake(t, 0)
	s.nodes.Add(2, inRack("a"))
	rack := s.nodes.Add(3, inRack("b"))
	s.start()
	s.Apply(s.storageClass("provisioner: test/disks, allowedTopologies: [{matchLabelExpressions: [{key: rack, values: [b]}]}]"),
		volumeClaim("data", s.Name), job("train", 2, mounting("data")))
	s.awaitOutput(rack[0], "get", "pvc", "data", "-o", selectedNode)
	s.eventually(func(c assert.TestingT) {
		assert.Contains(c, s.muster.Command("why", s.gang("train")).Run(t), "data is not yet bound")
	})

	s.Kubectl("annotate", "pvc", "data", "volume.kubernetes.io/selected-node-")
	assert.Contains(t, s.stories.Await(s.gang("train"), events.Requeued).Gang.Message, "gave up on "+rack[0])
	s.awaitOutput(rack[1], "get", "pvc", "data", "-o", selectedNode)
	assert.Empty(t, s.pods("train").Bound().Names())

	s.Apply(s.volume("data", s.Name, "rack", "b"))
	_, pods := s.awaitRunning("train", 2)
	assert.Equal(t, rack[1:], pods.Nodes())
}

func testProvisioningFails(t *testing.T, b bed) {
	s := b.fake(t, 2).startWith(settings{top: "startTimeout: 3s"})
	s.Apply(s.storageClass("provisioner: test/none"), volumeClaim("data", s.Name), job("train", 2, mounting("data")))
	assert.Contains(t, s.awaitEnd(s.gang("train"), events.Failed, events.ReasonStartTimeout).Message, "data is not yet bound")
	assert.Empty(t, s.pods("train").Bound().Names())
}

func testLocalVolumes(t *testing.T, b bed) {
	s := b.fake(t, 3)
	s.Apply(s.storageClass("provisioner: kubernetes.io/no-provisioner"), volumeClaim("a", s.Name),
		s.volume("one", s.Name, corev1.LabelHostname, s.node(1)), s.volume("two", s.Name, corev1.LabelHostname, s.node(2)))
	s.start()
	s.Apply(podGroup("train", "minMember: 2"), pod("a", inGroup("train"), cpu("1"), mounting("a")), pod("b", inGroup("train"), cpu("1"), func(p *corev1.PodTemplateSpec) {
		claim := testbed.Decode[corev1.PersistentVolumeClaim](t, s.Kubectl("get", "pvc", "a", "-o", "json"))
		p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}},
		}}}
	}))
	_, pods := s.awaitRunning("train", 2)
	assert.Equal(t, []string{s.node(1), s.node(2)}, pods.Nodes())
	assert.Equal(t, []string{"Bound", "Bound"}, strings.Fields(s.Kubectl("get", "pvc", "-o", "jsonpath={.items[*].status.phase}")))
}
