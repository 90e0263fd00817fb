package config

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxNodesInGroup  = 200_000
	defaultRackLabel = "rack"
)

// NodeGroup describes identical virtual nodes of a local or simulated cluster.
type NodeGroup struct {
	Name      string              `json:"name"`
	Count     *int                `json:"count"`
	Labels    map[string]string   `json:"labels"`
	Resources corev1.ResourceList `json:"resources"`
	Taints    []corev1.Taint      `json:"taints"`
	Cordoned  bool                `json:"cordoned"`
}

// Names returns the names of the nodes: NAME-0, NAME-1 and so on, or only NAME if the group has no count.
func (g NodeGroup) Names() []string {
	if g.Count == nil {
		return []string{g.Name}
	}
	names := make([]string, *g.Count)
	for i := range names {
		names[i] = g.Name + "-" + strconv.Itoa(i)
	}
	return names
}

func defaultRack(name string) NodeGroup {
	return NodeGroup{
		Name:   name,
		Count:  new(2),
		Labels: map[string]string{defaultRackLabel: name},
		Resources: corev1.ResourceList{
			"cpu":            resource.MustParse("8"),
			"memory":         resource.MustParse("32Gi"),
			"nvidia.com/gpu": resource.MustParse("8"),
		},
	}
}

func checkNodeGroups(at *yamldoc.Value, groups []NodeGroup) {
	if len(groups) == 0 {
		at.Errorf("list at least one node")
	}
	nodeNames := sets.New[string]()
	for i, group := range groups {
		checkNodeGroup(at.Index(i), group, nodeNames)
	}
}

// checkNodeGroup checks one group, and adds the names of its nodes to those of the cluster's earlier groups.
func checkNodeGroup(at *yamldoc.Value, group NodeGroup, nodeNames sets.Set[string]) {
	if group.Name == "" || len(validation.IsValidLabelValue(group.Name)) > 0 {
		at.Field("name").Errorf("%q is not a valid node name; use up to 63 letters, digits, '-', '_' or '.'", group.Name)
	}
	checkTaints(at.Field("taints"), group.Taints)
	checkKeys(at.Field("labels"), group.Labels)
	checkKeys(at.Field("resources"), group.Resources)
	countIsValid := checkRange(at.Field("count"), ptr.Deref(group.Count, 1), maxNodesInGroup)
	if !countIsValid {
		return
	}
	for _, name := range group.Names() {
		if nodeNames.Has(name) {
			at.Field("name").Errorf("the cluster already has a node %q; use another name", name)
		}
		nodeNames.Insert(name)
	}
}

func checkTaints(at *yamldoc.Value, taints []corev1.Taint) {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, taint := range taints {
		CheckKey(at.Index(i).Field("key"), taint.Key)
		if !slices.Contains(effects, taint.Effect) {
			at.Index(i).Field("effect").Errorf("%q is not one of %q", taint.Effect, effects)
		}
	}
}
