package manifest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// source is one object in a file, with what a cluster would hold for it.
type source struct {
	location
	yamlReport       *yamldoc.Report
	apiVersion, kind string
	meta             metav1.ObjectMeta
	// body is the value that has the field "spec". It is the whole document, except for a CronJob, where it is the Job template.
	body location
	// ownerInFiles says that the object's first owner is in the files too.
	ownerInFiles bool
	// usable says that the object is of a known kind, and has no errors. hasNoPods says that it is of a kind such as Service.
	usable, hasNoPods bool
	// generated are the objects that the source's controller would write, and maker is the source of such an object.
	generated []*source
	maker     *source

	// The function in the table of kinds fills in the rest.

	// objects are of the kinds that package workload reads: the source's own object, and those that its controller would create.
	objects []*unstructured.Unstructured
	podSets []*podSet
	// podGroupMinPath is set if the controller would create a PodGroup. It is the path of the field that gives the group's minimum.
	podGroupMinPath string
	// refersTo is the key of an object that the controller needs besides this one, if there is such an object.
	refersTo workload.Key
	// generate is set if the controller writes manifests, from this object and others. It is called once all have been expanded.
	generate func(*linter) []generatedObject
	// groupTemplates are those of a Workload, and delegatedJobs are the Jobs that take their PodGroups from such templates.
	groupTemplates map[templateKey]groupTemplate
	delegatedJobs  []delegatedJob
	// whyNoGang is shown if the file turns out to have no part in any gang.
	whyNoGang string
}

func (s *source) key() workload.Key {
	return workload.Key{APIVersion: s.apiVersion, Kind: s.kind, Namespace: s.meta.Namespace, Name: s.meta.Name}
}

// ownerKey returns the key of the object's first owner.
func (s *source) ownerKey() workload.Key {
	owner := s.At("metadata.ownerReferences[0]")
	return workload.Key{
		APIVersion: owner.Field("apiVersion").Text(),
		Kind:       owner.Field("kind").Text(),
		Namespace:  s.meta.Namespace,
		Name:       owner.Field("name").Text(),
	}
}

// decodeSpec decodes the object's spec into T, which has all of its fields. An unknown field gets a warning.
func decodeSpec[T any](s *source) *T {
	spec := new(T)
	s.body.Field("spec").Decode(spec, yamldoc.Lenient)
	return spec
}

// decodePartial decodes a value of another project's type into T, which has only the fields that bear on the gang.
func decodePartial[T any](at *yamldoc.Value) *T {
	fields := new(T)
	at.Decode(fields, yamldoc.Partial)
	return fields
}

// requireItems returns the length of the list at a path, and reports an error if the list is empty.
func (s *source) requireItems(path, itemName string) int {
	list := s.body.At(path)
	length := 0
	for list.Index(length).Present() {
		length++
	}
	if length == 0 {
		list.Errorf("list at least one %s", itemName)
	}
	return length
}

// checkCount returns the count at a path, which is 1 if it is left out. It reports a count below least, and returns least instead.
func (s *source) checkCount(path string, count *int32, least int32) int {
	if count == nil {
		return 1
	}
	if *count < least {
		s.body.At(path).Errorf("expected %d or more, but found %d", least, *count)
		return int(least)
	}
	return int(*count)
}

// addOwnObject adds the source's own object, with the given spec, for package workload to read.
func (s *source) addOwnObject(spec any) *unstructured.Unstructured {
	o := s.addObject(s.apiVersion, s.kind, s.meta.Name, spec)
	o.SetUID(s.meta.UID)
	o.SetAnnotations(s.meta.Annotations)
	return o
}

// addOwnGroup is addOwnObject for a PodGroup, which may give way to its owner.
// If that owner is not in the files, the PodGroup is shown as a gang of its own.
func (s *source) addOwnGroup(spec any) {
	group := s.addOwnObject(spec)
	if s.ownerInFiles {
		group.SetOwnerReferences(controlledBy(s.ownerKey(), "")) // newObjectIndex fills in the UID
	}
}

// addChildObject adds an object that the source's controller would create.
func (s *source) addChildObject(apiVersion, kind, name string, spec any) *unstructured.Unstructured {
	o := s.addObject(apiVersion, kind, name, spec)
	o.SetUID(s.meta.UID + "/" + types.UID(name))
	o.SetOwnerReferences(controlledBy(s.key(), s.meta.UID))
	return o
}

func (s *source) addObject(apiVersion, kind, name string, spec any) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	if err != nil {
		s.Errorf("%v", err)
	}
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "spec": fields}}
	o.SetNamespace(s.meta.Namespace)
	o.SetName(name)
	s.objects = append(s.objects, o)
	return o
}

// controlledBy returns the owner references of an object that has the given controller.
func controlledBy(owner workload.Key, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: uid, Controller: new(true)}}
}
