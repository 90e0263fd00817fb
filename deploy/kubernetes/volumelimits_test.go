//go:build e2e

package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
)

// small lets many members share a fake node.
var small = cpu("100m")

// disks returns claims, each with a volume of the CSI driver that has the fixture's name.
func (f *fixture) disks(mode corev1.PersistentVolumeAccessMode, names ...string) string {
	var manifests []string
	for _, name := range names {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s-%[2]s},
spec: {capacity: {storage: 1Gi}, accessModes: [%[3]s], csi: {driver: %[1]s, volumeHandle: %[2]s}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[2]s},
spec: {storageClassName: "", volumeName: %[1]s-%[2]s, accessModes: [%[3]s], resources: {requests: {storage: 1Gi}}}}`, f.Name, name, mode))
	}
	return "---\n" + strings.Join(manifests, "\n---\n")
}

// attachLimit returns the CSINode of a node that has the fixture's driver.
func (f *fixture) attachLimit(node string, count int) string {
	return fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: %s},
spec: {drivers: [{name: %s, nodeID: %[1]s, allocatable: {count: %[3]d}}]}}`, node, f.Name, count)
}

// attachment returns the VolumeAttachment of one of the disks.
func (f *fixture) attachment(disk, node string) string {
	return fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: %[1]s-%[2]s},
spec: {attacher: %[1]s, nodeName: %[3]s, source: {persistentVolumeName: %[1]s-%[2]s}}}`, f.Name, disk, node)
}

func (f *fixture) csiDriver(fields string) string {
	return fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: %s}, spec: {%s}}", f.Name, fields)
}

func mountClaims(claims ...string) edit {
	return func(p *corev1.PodTemplateSpec) {
		for _, claim := range claims {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
		}
	}
}

// groupWithClaims returns a PodGroup, and a small Pod for each of the claims.
func groupWithClaims(name string, claims ...string) []any {
	manifests := []any{podGroup(name, fmt.Sprint("minMember: ", len(claims)))}
	for i, claim := range claims {
		manifests = append(manifests, pod(fmt.Sprint(name, "-", i), inGroup(name), small, mountClaims(claim)))
	}
	return manifests
}

func testAttachLimits(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2)
	f.Apply(f.attachLimit(f.node(0), 2), f.attachLimit(f.node(1), 2), f.disks(corev1.ReadWriteOnce, "a", "b", "c", "d", "theirs"))
	f.Apply(pod("lodger", small, mountClaims("theirs"), boundByOtherScheduler(f.node(0))))
	f.Apply(f.attachment("theirs", f.node(0)))
	f.start()
	f.Apply(groupWithClaims("train", "a", "b", "c", "d")...)
	assert.Contains(t, f.awaitUnbound("train", events.ReasonInsufficientResources), "1 of its node's attachments for "+f.Name+"; the pool has room for 3")

	f.Kubectl("delete", "pod", "lodger")
	f.awaitBooked(f.node(0), "cpu", "0/4")
	f.awaitUnbound("train", events.ReasonInsufficientResources) // The lodger's volume is still attached.
	f.Kubectl("delete", "volumeattachment", f.Name+"-theirs")
	_, pods := f.awaitRunning("train", 4)
	assert.Len(t, pods.Nodes(), 2)
}

// The test attaches and detaches the volumes.
func testAttachmentPreemption(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1)
	f.Apply(f.attachLimit(f.node(0), 2), f.disks(corev1.ReadWriteOnce, "older", "newer", "urgent"))
	f.start()
	var ids []string
	for _, name := range []string{"older", "newer"} {
		f.Apply(pod(name, small, mountClaims(name), class("low")))
		id, _ := f.awaitRunning(name, 1)
		ids = append(ids, id)
		f.Apply(f.attachment(name, f.node(0)))
	}
	f.Apply(pod("urgent", small, mountClaims("urgent"), class("high")))
	f.awaitEnd(ids[1], events.Failed, events.ReasonPreempted)
	f.awaitWhy(f.gang("urgent"), "has yet to detach")
	assert.Empty(t, f.pods("urgent").Bound().Names())

	f.Kubectl("delete", "volumeattachment", f.Name+"-newer")
	f.awaitRunning("urgent", 1)
	assert.Equal(t, events.StateRunning, f.muster.Get(ids[0]).State, "one victim was enough")
}

func testSharedAttachment(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 1)
	f.Apply(f.attachLimit(f.node(0), 1), f.disks(corev1.ReadWriteMany, "red", "blue"))
	f.start()
	f.Apply(job("red", 3, small, mountClaims("red")), job("blue", 3, small, mountClaims("blue")))
	winner, loser := "red", "blue"
	running := f.awaitSelected("", 3, 3)
	if running[0].Labels[workloadLabel] == loser {
		winner, loser = loser, winner
	}
	assert.Contains(t, f.awaitUnbound(loser, events.ReasonNoMatchingNodes), "1 that can attach no more volumes of "+f.Name)

	f.Apply(job("more", 2, small, mountClaims(winner)))
	_, more := f.awaitRunning("more", 2)
	f.nodes.Exit(0, append(running.Names(), more.Names()...)...)
	f.awaitRunning(loser, 3)
}

func testSingleNodeVolume(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(f.disks(corev1.ReadWriteOnce, "data"), job("wide", 2, mountClaims("data")))
	assert.Contains(t, f.awaitUnbound("wide", events.ReasonNeverFits), "keep to one kubernetes.io/hostname")
	f.Kubectl("delete", "job", "wide")
	f.Apply(job("narrow", 2, cpu("2"), mountClaims("data")))
	_, pods := f.awaitRunning("narrow", 2)
	assert.Len(t, pods.Nodes(), 1)

	f.Apply(pod("later", mountClaims("data")))
	assert.Contains(t, f.awaitUnbound("later", events.ReasonInsufficientResources), "1 out of reach of its volumes")
	f.nodes.Exit(0, pods.Names()...)
	f.awaitRunning("later", 1)
}

func testMissingCSIDriver(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2)
	f.Apply(f.csiDriver("preventPodSchedulingIfMissing: true"), f.disks(corev1.ReadWriteOnce, "data"))
	f.start()
	f.Apply(pod("train", mountClaims("data")))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonNeverFits), "attachments for "+f.Name)
	f.Apply(f.attachLimit(f.node(1), 1))
	_, pods := f.awaitRunning("train", 1)
	assert.Equal(t, []string{f.node(1)}, pods.Nodes())
}

// withStorageClass creates a class whose driver reports its capacity.
func (f *fixture) withStorageClass() *fixture {
	f.Apply(f.csiDriver("storageCapacity: true, attachRequired: false"), f.storageClass("provisioner: "+f.Name))
	return f
}

func (f *fixture) storageCapacity(label, value, size string) string {
	return fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: %[3]s},
storageClassName: %[1]s, nodeTopology: {matchLabels: {%[2]s: %[3]s, %[5]s: %[1]s}}, capacity: %[4]s}`, f.Name, label, value, size, testbed.OwnerLabel)
}

// scratch gives each Pod a new volume of 1Gi.
func (f *fixture) scratch(p *corev1.PodTemplateSpec) {
	spec := corev1.PersistentVolumeClaimSpec{
		StorageClassName: &f.Name,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
	source := &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: spec}}
	p.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: source}}}
}

// provision does the work of the provisioner for so many claims, once they all have a node. It returns how many each node got.
func (f *fixture) provision(count int) map[string]int {
	f.t.Helper()
	var selected []corev1.PersistentVolumeClaim
	f.eventually(func(c assert.TestingT) {
		all := testbed.Decode[corev1.PersistentVolumeClaimList](f.t, f.Kubectl("get", "pvc", "-o", "json")).Items
		selected = slices.DeleteFunc(all, func(claim corev1.PersistentVolumeClaim) bool {
			return claim.Annotations[claims.AnnotationSelectedNode] == "" || claim.Spec.VolumeName != ""
		})
		assert.Len(c, selected, count)
	})
	byNode := map[string]int{}
	var volumes []any
	for _, claim := range selected {
		byNode[claim.Annotations[claims.AnnotationSelectedNode]]++
		volumes = append(volumes, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-%[2]s},
spec: {storageClassName: %[1]s, claimRef: {namespace: %[1]s, name: %[3]s, uid: %[2]s},
capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: %[1]s, volumeHandle: %[2]s}}}`, f.Name, claim.UID, claim.Name))
	}
	f.Apply(volumes...)
	return byNode
}

func testNodeStorageCapacity(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 3).withStorageClass()
	onNode := func(i int, size string) string { return f.storageCapacity(corev1.LabelHostname, f.node(i), size) }
	f.Apply(onNode(1, "1Gi"), onNode(2, "1536Mi"))
	f.start()
	f.Apply(job("train", 3, small, f.scratch))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonNeverFits), "1Gi of new volumes of the class "+f.Name+"; the pool has room for 2")
	f.Apply(onNode(2, "2Gi"))
	assert.Equal(t, map[string]int{f.node(1): 1, f.node(2): 2}, f.provision(3))
	f.Apply(onNode(1, `"0"`), onNode(2, `"0"`))
	f.awaitRunning("train", 3)

	// What the driver now reports is all that counts: the running gang's volumes are not taken off it again, and no preemption frees them.
	f.Apply(job("next", 1, small, f.scratch, class("high")))
	f.awaitUnbound("next", events.ReasonNeverFits)
	f.Apply(onNode(2, "1Gi"))
	assert.Equal(t, map[string]int{f.node(2): 1}, f.provision(1))
	f.awaitRunning("next", 1)
	assert.Equal(t, events.StateRunning, f.muster.Get(f.gang("train")).State)
}

func testZoneStorageCapacity(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 0).withStorageClass()
	f.nodes.Add(3, inRack("a"))
	f.nodes.Add(3, inRack("b"))
	f.Apply(f.storageCapacity("rack", "a", "1Gi"), f.storageCapacity("rack", "b", "1Gi"))
	f.start()
	f.Apply(job("train", 3, f.scratch))
	assert.Contains(t, f.awaitUnbound("train", events.ReasonClaimsNotReady), "too little storage capacity left")
	f.Apply(f.storageCapacity("rack", "b", "2Gi"))
	byNode := f.provision(3)
	assert.Equal(t, 1, byNode[f.node(0)]+byNode[f.node(1)]+byNode[f.node(2)], "volumes in rack a")
	f.awaitRunning("train", 3)
}

func testReadWriteOncePod(t *testing.T, suite testSuite) {
	const inUse = "for another Pod's use of the ReadWriteOncePod volume claim data"
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(f.csiDriver("attachRequired: false"), f.disks(corev1.ReadWriteOncePod, "data", "a", "b"), job("both", 2, small, mountClaims("data")))
	f.awaitWhy(f.gang("both"), "more than one member needs the ReadWriteOncePod volume claim data")

	f.Apply(pod("lodger", small, mountClaims("data"), boundByOtherScheduler(f.node(0))))
	f.awaitBooked(f.node(0), "cpu", "100m/4")
	for _, gang := range [][]string{{"first", "a"}, {"second", "b"}} {
		f.Apply(groupWithClaims(gang[0], gang[1], "data")...)
		f.awaitWhy(f.gang(gang[0]), inUse)
		f.awaitUnbound(gang[0], events.ReasonClaimsNotReady)
	}
	f.Kubectl("delete", "pod", "lodger")
	_, pods := f.awaitRunning("first", 2)
	assert.Contains(t, f.awaitUnbound("second", events.ReasonClaimsNotReady), "held by "+f.gang("first"))
	f.nodes.Exit(0, pods.Names()...)
	id, _ := f.awaitRunning("second", 2)
	assert.Equal(t, 1, f.eventLog.Await(id, events.Bound).Gang.Attempt)

	f.Apply(pod("urgent", small, mountClaims("data"), class("high")))
	f.awaitEnd(id, events.Failed, events.ReasonPreempted)
	f.awaitRunning("urgent", 1)
	f.awaitUnbound("both", events.ReasonClaimsNotReady)
}

func testReadWriteOncePodSubmitted(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(f.disks(corev1.ReadWriteOncePod, "data"))
	submit := func(size int) string {
		return f.muster.Submit(fmt.Sprintf(`{queue: %[1]s, namespace: %[1]s, roles: [{count: %[3]d, image: busybox, nodeSelector: {%[2]s: %[1]s},
podSpec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}]}`, f.Name, testbed.OwnerLabel, size))
	}
	f.awaitWhy(submit(2), "more than one member needs")
	first := submit(1)
	pods := f.awaitSelected(gangSelector(first), 1, 0)
	second := submit(1)
	f.awaitWhy(second, "another Pod's use of the ReadWriteOncePod volume claim data")
	f.nodes.Exit(0, pods.Names()...)
	f.awaitSelected(gangSelector(second), 1, 0)
}

func testInlineDisks(t *testing.T, suite testSuite) {
	target := func(readOnly bool) edit {
		return func(p *corev1.PodTemplateSpec) {
			source := &corev1.ISCSIVolumeSource{TargetPortal: "127.0.0.1", IQN: "iqn.2030-01.test:disk", ReadOnly: readOnly}
			p.Spec.Volumes = []corev1.Volume{{Name: "disk", VolumeSource: corev1.VolumeSource{ISCSI: source}}}
		}
	}
	f := suite.newFakeFixture(t, 2).start()
	f.Apply(job("three", 3, small, target(false)))
	assert.Contains(t, f.awaitUnbound("three", events.ReasonNeverFits), "one per kubernetes.io/hostname, for the iSCSI target")
	f.Apply(job("readers", 3, small, target(true)))
	_, readers := f.awaitRunning("readers", 3)
	f.Apply(job("writers", 2, small, target(false)))
	assert.Contains(t, f.awaitUnbound("writers", events.ReasonInsufficientResources), "another Pod's use of the iSCSI target")
	f.nodes.Exit(0, readers.Names()...)
	_, writers := f.awaitRunning("writers", 2)
	assert.Len(t, writers.Nodes(), 2)
}
