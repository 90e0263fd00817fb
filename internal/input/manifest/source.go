package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// source is an object in a file.
type source struct {
	place
	report           *yamldoc.Report
	apiVersion, kind string
	meta             metav1.ObjectMeta
	// objects are what a cluster would hold, of the kinds that package workload reads: its own, and those made for it.
	objects []*unstructured.Unstructured
	// body has the object's spec. It is the document itself, but for a CronJob.
	body    place
	batches []batch
	// ownerPresent says that its owner is in the files too.
	ownerPresent bool
}

func (s *source) key() workload.Key {
	return workload.Key{APIVersion: s.apiVersion, Kind: s.kind, Namespace: s.meta.Namespace, Name: s.meta.Name}
}

func (s *source) owner() workload.Key {
	field := s.At("metadata.ownerReferences[0]").Field
	return workload.Key{APIVersion: field("apiVersion").Text(), Kind: field("kind").Text(), Namespace: s.meta.Namespace, Name: field("name").Text()}
}

// document takes in an object, or a list of them.
func (r *reader) document(doc place, report *yamldoc.Report) {
	s := &source{place: doc, report: report, apiVersion: doc.Field("apiVersion").Text(), kind: doc.Field("kind").Text()}
	switch items := doc.Field("items"); {
	case s.apiVersion == "" || s.kind == "":
		doc.Errorf("a Kubernetes manifest needs an apiVersion and a kind; keep a job file in a file of its own")
		r.unreadPods, r.unreadGroups = true, true
	case strings.HasSuffix(s.kind, "List") && items.Present():
		items.Decode(new([]yamldoc.Any), yamldoc.Strict)
		for i := 0; items.Index(i).Present(); i++ {
			r.document(place{doc.file, items.Index(i)}, report)
		}
	default:
		meta := doc.Field("metadata")
		s.body, s.meta.UID = s.place, types.UID(strconv.Itoa(len(r.sources)))
		s.meta.Name = cmp.Or(meta.Field("name").Text(), strings.TrimSuffix(meta.Field("generateName").Text(), "-"))
		s.meta.Namespace = cmp.Or(meta.Field("namespace").Text(), metav1.NamespaceDefault)
		r.sources = append(r.sources, s)
	}
}

// decodeSources leaves in sources only those that are of a known kind and well formed.
func (r *reader) decodeSources() {
	present := map[workload.Key]bool{}
	for _, s := range r.sources {
		present[s.key()] = true
	}
	r.sources = slices.DeleteFunc(r.sources, func(s *source) bool {
		// A dump of a cluster has a controller, and also the Pods that it made.
		s.ownerPresent = present[s.owner()]
		return !strings.HasSuffix(s.kind, "PodGroup") && s.ownerPresent || !r.decode(s)
	})
}

func (r *reader) decode(s *source) bool {
	decode := kinds[s.apiVersion+" "+s.kind]
	if decode == nil {
		if s.bearsOnPods() {
			r.find(s.at("kind"), UnknownKind, "Muster does not know the kind %s of %s, so its Pods and gangs are not checked%s", s.kind, s.apiVersion, successors[s.apiVersion])
			r.unreadPods = true
			r.findPodSpecs(s.place)
		}
		return false
	}
	meta := s.Field("metadata")
	meta.Field("labels").Decode(&s.meta.Labels, yamldoc.Lenient)
	meta.Field("annotations").Decode(&s.meta.Annotations, yamldoc.Lenient)
	checkText(meta, &s.meta)
	decode(s)
	for i := range s.batches {
		r.checkBatch(&s.batches[i])
	}
	whole := !s.Faulty() && !s.report.Full() // a full report marks nothing as faulty
	if !whole {
		r.unreadPods, r.unreadGroups = true, r.unreadGroups || s.kind == "PodGroup"
	}

	// A bad name hides nothing about the gang.
	if len(validation.IsDNS1123Subdomain(s.meta.Name)) > 0 {
		meta.Field("name").Errorf("%q is not a valid name; use lower-case letters, digits, '-' or '.'", s.meta.Name)
	}
	config.CheckNamespace(meta.Field("namespace"), s.meta.Namespace)
	s.checkStrays(meta.Field("labels"), s.meta.Labels)
	s.checkStrays(meta.Field("annotations"), s.meta.Annotations)
	for _, b := range s.batches {
		s.checkStrays(b.At("metadata.labels"), b.template.Labels)
	}
	return whole
}

// successors say what has taken an old API's place.
var successors = map[string]string{
	"scheduling.sigs.k8s.io/v1alpha1": "; use scheduling.x-k8s.io/v1alpha1, and the label scheduling.x-k8s.io/pod-group",
	"kubeflow.org/v1":                 "; of Kubeflow's it knows PyTorchJob, and the MPIJob of kubeflow.org/v2beta1",
}

// podless are the kinds that make or group Pods, and have no containers to show it.
var podless = []string{"PodGroup", "CompositePodGroup", "Workload", "TrainJob", "SparkApplication", "AppWrapper"}

func (s *source) bearsOnPods() bool {
	found := slices.Contains(podless, s.kind)
	s.Field("spec").Find(func(name string) bool { return name == "containers" }, func(_ string, at *yamldoc.Value) {
		found = found || at.Index(0).IsMap() // in a CRD, it is a schema and no list
	})
	return found
}

// hold makes the object that a cluster would.
func (s *source) hold(spec any) {
	o := s.make(s.apiVersion, s.kind, s.meta.Name, spec)
	o.SetUID(s.meta.UID)
	o.SetAnnotations(s.meta.Annotations)
	o.SetOwnerReferences(nil)
}

// make adds an object that the source's controller would.
func (s *source) make(apiVersion, kind, name string, spec any) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	if err != nil {
		s.Errorf("%v", err)
	}
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "spec": fields}}
	o.SetNamespace(s.meta.Namespace)
	o.SetName(name)
	o.SetUID(s.meta.UID + "/" + types.UID(name))
	o.SetOwnerReferences(controlledBy(s.apiVersion, s.kind, s.meta.Name, s.meta.UID))
	s.objects = append(s.objects, o)
	return o
}

func controlledBy(apiVersion, kind, name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: uid, Controller: new(true)}}
}

func checkText(at *yamldoc.Value, meta *metav1.ObjectMeta) {
	for field, values := range map[string]map[string]string{"labels": meta.Labels, "annotations": meta.Annotations} {
		for key, value := range values {
			if at := at.Field(field, key); at.IsNumberOrBool() {
				at.Errorf("Kubernetes takes only text here; write it as %q", value)
			}
		}
	}
}

// checkStrays warns of one of Muster's annotations in a place that no Pod's annotations come from.
func (s *source) checkStrays(at *yamldoc.Value, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		meant := cmp.Or(jobfile.Intended(key), jobfile.IntendedForSlurm(key))
		if meant != "" && !slices.ContainsFunc(s.batches, func(b batch) bool {
			return cmp.Or(b.template.Annotations[key], b.template.Annotations[meant]) != ""
		}) {
			at.Field(key).Warnf("this has no effect here; put %s in the annotations of the Pod, or of its template", meant)
		}
	}
}
