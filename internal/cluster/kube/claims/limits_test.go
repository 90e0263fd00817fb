package claims_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	ebs         = "ebs.csi.aws.com"
	attachments = model.AttachPrefix + ebs
)

// withDisks has bound claims whose names begin with their access modes. n1 can attach two of their volumes, and n2 any number.
// Each of the running Pods is on n1, and uses the one claim.
func withDisks(t *testing.T, running ...string) claims.Objects {
	var volumes, volumeClaims, pods []string
	modes := map[string]string{"once": "ReadWriteOnce", "many": "ReadWriteMany", "pod": "ReadWriteOncePod"}
	for prefix, mode := range modes {
		for _, name := range []string{prefix + "1", prefix + "2", prefix + "3"} {
			volumes = append(volumes, fmt.Sprintf("%s spec: {accessModes: [%s], csi: {driver: %s, volumeHandle: %[1]s}}", name, mode, ebs))
			volumeClaims = append(volumeClaims, fmt.Sprintf(
				"%s metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {accessModes: [%s], volumeName: %[1]s}", name, mode))
		}
	}
	for i, claim := range running {
		pods = append(pods, fmt.Sprint("running", i, " spec: {nodeName: n1, ", usingVolumes(claim), "}"))
	}
	cluster := newCluster(t)
	cluster.Volumes = objects[corev1.PersistentVolume](t, append(volumes, "intree spec: {awsElasticBlockStore: {volumeID: vol-1}}")...)
	cluster.VolumeClaims = objects[corev1.PersistentVolumeClaim](t, append(volumeClaims, "intree spec: {volumeName: intree}", "new spec: {storageClassName: gp2}")...)
	cluster.StorageClasses = objects[storagev1.StorageClass](t, "gp2 "+delayedBinding+", provisioner: kubernetes.io/aws-ebs")
	cluster.CSINodes = objects[storagev1.CSINode](t, "n1 spec: {drivers: [{name: "+ebs+", allocatable: {count: 2}}]}")
	cluster.Indexes = fakeUse{pods: objects[corev1.Pod](t, pods...), limitedDrivers: []string{ebs}}
	return cluster
}

// resolveVolumes takes each member as its claims, joined by "+".
func resolveVolumes(t *testing.T, cluster claims.Objects, members string) []model.Role {
	var specs []string
	for member := range strings.FieldsSeq(members) {
		specs = append(specs, usingVolumes(strings.Split(member, "+")...))
	}
	return resolve(t, claims.NewReader(cluster), specs...)
}

// allowedNodes lists the nodes that a member's selectors allow.
func allowedNodes(cluster claims.Objects, needs model.Needs) string {
	selectors := slices.Clone(needs.Access)
	for _, room := range needs.VolumeRoom {
		selectors = append(selectors, room.Nodes)
	}
	var names []string
	for _, node := range cluster.Nodes.All() {
		if !slices.ContainsFunc(selectors, func(selector corev1.NodeSelector) bool { return !claims.NodeMatches(node, &selector) }) {
			names = append(names, node.Name)
		}
	}
	return strings.Join(names, "+")
}

func TestAttachmentsAreAskedFor(t *testing.T) {
	// Each member is shown as the attachments that it requests, its nodes, and a "!" for each group that it is in.
	for _, test := range []struct{ running, members, want string }{
		{"", "once1 once2+many1", "1:n1+n2 2:n1+n2"},
		{"", "once1+once1", "1:n1+n2"},
		{"", "new intree", "1:n1+n2 1:n1+n2"},
		{"", "many1 many1 many1", "0:n1+n2 0:n1+n2 0:n1+n2"},
		{"once1 once2", "many1 many1", "0:n2 0:n2"},
		{"once1 many1", "many1", "0:n1+n2"},
		{"", "once1 once1", "0:n1+n2! 0:n1+n2!"},
		{"", "once1+once2 once1", "2:n1+n2! 0:n1+n2!"},
		{"once1 once2", "once1 once1", "0:n1 0:n1"},
		{"", "many1+once1 many1+once2", "2:n1+n2 2:n1+n2"},
	} {
		cluster := withDisks(t, strings.Fields(test.running)...)
		var got []string
		for _, role := range resolveVolumes(t, cluster, test.members) {
			got = append(got, fmt.Sprint(role.Needs.Requests[attachments], ":", allowedNodes(cluster, role.Needs), strings.Repeat("!", len(role.Groups))))
		}
		assert.Equal(t, strings.Fields(test.want), got, "%+v", test)
	}
}

func TestAttachmentsAreCounted(t *testing.T) {
	one := model.Resources{attachments: 1}
	assert.EqualValues(t, 2, roomOn(t, withDisks(t), "n1", one, nil))
	assert.EqualValues(t, 99, roomOn(t, withDisks(t), "n2", one, nil))
	assert.EqualValues(t, 1, roomOn(t, withDisks(t, "many1", "many1"), "n1", one, nil), "a shared volume counts once")
	assert.EqualValues(t, 1, roomOn(t, withDisks(t, "once1"), "n1", one, one), "so does a member's")
	assert.EqualValues(t, 0, roomOn(t, withDisks(t, "new", "intree"), "n1", one, nil))

	cluster := withDisks(t, "once1")
	use := cluster.Indexes.(fakeUse)
	attachment := func(volume string) string {
		return fmt.Sprintf("%s spec: {nodeName: n1, attacher: %s, source: {persistentVolumeName: %[1]s}}", volume, ebs)
	}
	use.attachments = objects[storagev1.VolumeAttachment](t, attachment("once1"), attachment("once2"))
	cluster.Indexes = use
	assert.EqualValues(t, 0, roomOn(t, cluster, "n1", one, nil), "a volume that is still attached counts")

	cluster.CSIDrivers = objects[storagev1.CSIDriver](t, ebs+" spec: {preventPodSchedulingIfMissing: true}")
	assert.EqualValues(t, 0, roomOn(t, cluster, "n2", one, nil), "the driver is not installed there")

	cluster.Rights = fakeUse{missingRight: errors.New("no right")}
	assert.Contains(t, resolveVolumes(t, cluster, "once3")[0].Needs.Awaited, "no right")
}

func TestConflictsBeforeAStart(t *testing.T) {
	disk := func(source string) string { return "volumes: [{" + source + "}]" }
	iscsi := func(readOnly bool) string { return disk(fmt.Sprintf("iscsi: {iqn: x, readOnly: %t}", readOnly)) }
	rbd := func(monitors string) string { return disk("rbd: {image: x, monitors: [" + monitors + "]}") }
	// One Pod is about to start on n1, beside a Pod that runs with many1.
	for _, test := range []struct{ starting, next, node, want string }{
		{usingVolumes("once1"), usingVolumes("once2"), "n1", "no more volumes of " + ebs},
		{usingVolumes("once1"), usingVolumes("once1", "many1"), "n1", ""},
		{usingVolumes("once1"), disk("awsElasticBlockStore: {volumeID: vol-2}"), "n1", "no more volumes of " + ebs},
		{usingVolumes("once1"), usingVolumes("once2"), "n2", ""},
		{usingVolumes("once1"), usingVolumes("once1"), "n2", "is in use on n1"},
		{usingVolumes("pod1"), usingVolumes("pod1"), "n1", "has the ReadWriteOncePod volume claim pod1"},
		{iscsi(true), iscsi(true), "n1", ""},
		{iscsi(true), iscsi(false), "n1", "has the iSCSI target x"},
		{iscsi(false), iscsi(false), "n2", ""},
		{rbd("a, b"), rbd("b, c"), "n1", "has the RBD image rbd/x"},
		{rbd("a"), rbd("c"), "n1", ""},
	} {
		pods := objects[corev1.Pod](t, "starting spec: {"+test.starting+"}", "next spec: {"+test.next+"}")
		check := claims.NewReader(withDisks(t, "many1")).NewVolumeCheck()
		check.Add(pods[0], "n1")
		got := check.Conflict(pods[1], test.node)
		assert.Contains(t, got, test.want, "%+v", test)
		assert.Equal(t, test.want == "", got == "", "%+v: %s", test, got)
	}
}

func TestAReadWriteOncePodClaimIsForOneMember(t *testing.T) {
	roles := resolveVolumes(t, withDisks(t), "pod1+pod1 pod2 pod1")
	assert.Empty(t, roles[0].Needs.Awaited+roles[1].Needs.Awaited)
	assert.Contains(t, roles[2].Needs.Awaited, "more than one member needs the ReadWriteOncePod volume claim pod1")
	assert.Equal(t, roles[0].Labels, roles[2].Needs.AntiAffinity[0].Selector.MatchLabels)
	assert.NotEqual(t, roles[0].Labels, roles[1].Labels)
}

func TestManyReadWriteOncePodClaimsLeaveMembersAlike(t *testing.T) {
	cluster := withDisks(t, "c7")
	var names, volumeClaims []string
	for i := range 20 {
		names = append(names, fmt.Sprint("c", i))
		volumeClaims = append(volumeClaims, names[i]+" spec: {accessModes: [ReadWriteOncePod], storageClassName: gp2}")
	}
	cluster.VolumeClaims = objects[corev1.PersistentVolumeClaim](t, volumeClaims...)
	roles := resolveVolumes(t, cluster, strings.Join(names, " "))
	assert.Equal(t, "another Pod, on n1, has the ReadWriteOncePod volume claim c7", roles[7].Needs.Awaited)
	for _, role := range slices.Delete(roles, 7, 8) {
		assert.Equal(t, roles[0].Needs, role.Needs)
		assert.Len(t, role.Labels, 1, "a smaller gang's term finds it")
	}
}

func TestStorageCapacity(t *testing.T) {
	capacity := func(label, sizes string) string {
		return fmt.Sprintf("%s storageClassName: fast, nodeTopology: {matchLabels: {%s}}, %s", strings.ReplaceAll(label, " ", ""), label, sizes)
	}
	zones := func(east, west string) []string {
		return []string{capacity("zone: east", "capacity: "+east), capacity("zone: west", "capacity: "+west)}
	}
	// Each claim is for 2 bytes. Each member is shown as the bytes that it requests and its nodes, or as "waits".
	for name, test := range map[string]struct {
		capacities    []string
		members, want string
	}{
		"a node's own is left to placement": {[]string{capacity("host: n1", "capacity: 3")}, "a b+c", "2:n1+n2+n3 4:n1+n2+n3"},
		"a shared claim is made once":       {[]string{capacity("host: n1", "capacity: 3")}, "a a", "2:n1+n2+n3 0:n1+n2+n3"},
		"only small volumes": {
			[]string{capacity("host: n1", "capacity: 9, maximumVolumeSize: 1"), capacity("host: n2", "capacity: 9")}, "a", "2:n2",
		},
		"either zone holds all": {zones("4", "4"), "a b", "2:n1+n2+n3 2:n1+n2+n3"},
		"one zone holds all":    {zones("3", "4"), "a b", "2:n3 2:n3"},
		"both are needed":       {zones("4", "3"), "a b c", "2:n1+n2 2:n1+n2 2:n3"},
		"both are too small":    {zones("3", "3"), "a b c", "2:n1+n2 2:n3 waits"},
		"one for every node":    {[]string{capacity("", "capacity: 5")}, "a b c", "2:n1+n2+n3 2:n1+n2+n3 waits"},
	} {
		cluster := newCluster(t)
		cluster.Nodes = objects[corev1.Node](t, "n1 metadata: {labels: {host: n1, zone: east}}",
			"n2 metadata: {labels: {host: n2, zone: east}}", "n3 metadata: {labels: {host: n3, zone: west}}")
		cluster.CSIDrivers = objects[storagev1.CSIDriver](t, "lvm spec: {storageCapacity: true, attachRequired: false}")
		cluster.StorageClasses = objects[storagev1.StorageClass](t, "fast "+delayedBinding+", provisioner: lvm")
		cluster.StorageCapacities = objects[storagev1.CSIStorageCapacity](t, test.capacities...)
		const spec = " spec: {storageClassName: fast, resources: {requests: {storage: 2}}}"
		cluster.VolumeClaims = objects[corev1.PersistentVolumeClaim](t, "a"+spec, "b"+spec, "c"+spec)
		var got []string
		for _, role := range resolveVolumes(t, cluster, test.members) {
			if role.Needs.Awaited != "" {
				got = append(got, "waits")
				continue
			}
			got = append(got, fmt.Sprint(role.Needs.Requests[model.NewStoragePrefix+"fast"], ":", allowedNodes(cluster, role.Needs)))
		}
		assert.Equal(t, strings.Fields(test.want), got, name)
	}
}

func TestAVolumesTopologyLabels(t *testing.T) {
	const zone, region, oldZone = corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone
	for _, test := range []struct {
		volume, node string
		want         bool
	}{
		{zone + ": a__b", zone + ": b", true},
		{zone + ": a", zone + ": b", false},
		{zone + ": a", "", true},
		{zone + ": a", region + ": r", false},
		{zone + ": a, " + region + ": r", zone + ": a, " + region + ": s", false},
		{oldZone + ": a", zone + ": a", true},
		{oldZone + ": a", zone + ": a, " + oldZone + ": b", false},
	} {
		volume := objects[corev1.PersistentVolume](t, "v metadata: {labels: {"+test.volume+"}}")[0]
		node := objects[corev1.Node](t, "n metadata: {labels: {"+test.node+"}}")[0]
		assert.Equal(t, test.want, claims.CanReach(node, volume), "%+v", test)
	}
}
