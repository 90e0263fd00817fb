package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/input/foreign"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// podKey says where a Pod must have a key for Muster to honour it.
type podKey struct {
	place foreign.Place
	// withLabel, if set, is a label that the Pod must have too.
	withLabel string
}

// readOnPods has the keys of other schedulers that Muster honours on a Pod. KAI's minimum has rules of its own.
var readOnPods = map[string]podKey{
	workload.PluginsPodGroupLabel:     {place: foreign.Label},
	workload.VolcanoGroupAnnotation:   {place: foreign.Annotation},
	workload.VolcanoGroupAlias:        {place: foreign.Annotation},
	workload.KueueGroupLabel:          {place: foreign.Label},
	workload.KueueGroupSizeAnnotation: {place: foreign.Annotation, withLabel: workload.KueueGroupLabel},
	workload.KueueIndexLabel:          {place: foreign.Label},
}

// checkForeignSettings warns of each setting of another scheduler that Muster would ignore.
func (l *linter) checkForeignSettings(s *source) {
	settings := foreign.Find(s.Value)
	if len(settings) == 0 {
		return
	}
	honoured := honouredIn(s)
	for _, setting := range settings {
		if message := honoured.objection(setting); message != "" {
			l.reportf(s.withValue(setting.At), workload.Ignored, "%s", message)
		}
	}
}

// honouredSettings is what Muster would read of other schedulers' settings in one source.
type honouredSettings struct {
	// podsAreKnown is false for a kind that lint cannot expand. Any of its labels and annotations may then be its Pods'.
	podsAreKnown bool
	// keys are those in readOnPods that some of the Pods have in the right place.
	keys sets.Set[string]
	// kaiMinimumPaths are the paths at which KAI's minimum is read.
	kaiMinimumPaths sets.Set[string]
}

func honouredIn(s *source) honouredSettings {
	podSets := slices.Clip(s.podSets)
	for _, generated := range s.generated {
		podSets = append(podSets, generated.podSets...)
	}
	h := honouredSettings{podsAreKnown: len(podSets) > 0, keys: sets.New[string](), kaiMinimumPaths: sets.New[string]()}
	for _, set := range podSets {
		for name, key := range readOnPods {
			if set.hasKey(name, key.place) && (key.withLabel == "" || set.hasKey(key.withLabel, foreign.Label)) {
				h.keys.Insert(name)
			}
		}
		for _, at := range set.kaiMinimumHolders() {
			annotation := at.withValue(at.Field("metadata", "annotations", workload.KAIMinimumAnnotation))
			h.kaiMinimumPaths.Insert(annotation.asWritten().Path())
		}
	}
	return h
}

func (set *podSet) hasKey(name string, place foreign.Place) bool {
	keys := set.template.Labels
	if place == foreign.Annotation {
		keys = set.template.Annotations
	}
	_, found := keys[name]
	return found
}

// kaiMinimumHolders returns the objects and templates in whose annotations package workload looks for the minimum of these Pods.
func (set *podSet) kaiMinimumHolders() []location {
	var holders []location
	hasNoPods := set.gangKind == "" // and so may yet be in a gang of any kind
	if hasNoPods || slices.Contains([]string{"Job", "JobSet", "KAIPodGroup"}, set.gangKind) {
		holders = append(holders, set.location)
	}
	if set.controller != nil && (hasNoPods || slices.Contains([]string{"Job", "JobSet", "PyTorchJob", "MPIJob"}, set.gangKind)) {
		holders = append(holders, *set.controller)
	}
	return holders
}

// objection returns the warning about a setting, or "" if Muster honours it.
func (h honouredSettings) objection(setting foreign.Setting) string {
	if setting.Name == workload.KAIMinimumAnnotation {
		return h.objectionToKAIMinimum(setting)
	}
	key, isRead := readOnPods[setting.Name]
	switch {
	case !isRead:
		return setting.ManifestMessage()
	case h.keys.Has(setting.Name) || (!h.podsAreKnown && setting.Place == key.place):
		return ""
	case key.place == foreign.Label:
		return "this has no effect here; put it in the labels of the Pod, or of its template"
	case key.withLabel != "":
		return "this has no effect here; put it in the annotations of a Pod or a template that has the label " + key.withLabel
	default:
		return "this has no effect here; put it in the annotations of the Pod, or of its template"
	}
}

func (h honouredSettings) objectionToKAIMinimum(setting foreign.Setting) string {
	path := setting.At.Path()
	mayBeOnPods := !h.podsAreKnown && setting.Place == foreign.Annotation && strings.HasPrefix(path, "spec.")
	if h.kaiMinimumPaths.Has(path) || mayBeOnPods {
		return ""
	}
	return "this has no effect here; for Pods in no other group, put it in the annotations of a Job whose policy is not basic, a JobSet's Job template, " +
		"a PyTorchJob, an MPIJob, or the Pod template of a Deployment or a StatefulSet"
}
