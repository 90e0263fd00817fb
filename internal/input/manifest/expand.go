package manifest

import (
	"cmp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// sourcesIn returns the object that a document holds, or the objects in it if it is a List.
func (l *linter) sourcesIn(doc location, yamlReport *yamldoc.Report) []*source {
	apiVersion, kind := doc.Field("apiVersion").Text(), doc.Field("kind").Text()
	if apiVersion == "" || kind == "" {
		doc.Errorf("a Kubernetes manifest needs an apiVersion and a kind; keep a job file in a file of its own")
		l.mayHaveMissedPods = true
		l.mayHaveMissedGroups = true
		return nil
	}
	if items := doc.Field("items"); strings.HasSuffix(kind, "List") && items.Present() {
		items.Decode(new([]yamldoc.Any), yamldoc.Strict) // reports an error unless it is a list
		var sources []*source
		for i := 0; items.Index(i).Present(); i++ {
			sources = append(sources, l.sourcesIn(doc.withValue(items.Index(i)), yamlReport)...)
		}
		return sources
	}
	meta := doc.Field("metadata")
	return []*source{{
		location:   doc,
		body:       doc,
		yamlReport: yamlReport,
		apiVersion: apiVersion,
		kind:       kind,
		meta: metav1.ObjectMeta{
			Name:      cmp.Or(meta.Field("name").Text(), strings.TrimSuffix(meta.Field("generateName").Text(), "-")),
			Namespace: cmp.Or(meta.Field("namespace").Text(), metav1.NamespaceDefault),
		},
	}}
}

// expandAll expands each source, and returns those that are of a known kind and have no errors.
func (l *linter) expandAll(sources []*source) []*source {
	inFiles := sets.New[workload.Key]()
	for i, s := range sources {
		s.meta.UID = types.UID(strconv.Itoa(i))
		inFiles.Insert(s.key())
	}
	var usable []*source
	for _, s := range sources {
		s.ownerInFiles = inFiles.Has(s.ownerKey())
		// A dump of a cluster has both a controller and the Pods that it created. Expanding the controller creates them again.
		if s.ownerInFiles && !kindsWithoutContainers[s.kind].isGroup {
			continue
		}
		ok := l.expand(s)
		if ok {
			usable = append(usable, s)
		}
	}
	return usable
}

// expand calls the function of the source's kind, and checks the result. It returns false if the source cannot be used.
func (l *linter) expand(s *source) bool {
	expandKind := kinds[s.apiVersion+" "+s.kind]
	if expandKind == nil {
		l.checkUnknownKind(s)
		return false
	}
	meta := s.Field("metadata")
	meta.Field("labels").Decode(&s.meta.Labels, yamldoc.Lenient)
	meta.Field("annotations").Decode(&s.meta.Annotations, yamldoc.Lenient)
	checkValuesAreText(meta, &s.meta)
	expandKind(s)
	for _, set := range s.podSets {
		l.checkPodSet(set)
	}

	// A full report marks no more values as faulty, so then any source may have errors.
	usable := !s.Faulty() && !s.yamlReport.Full()
	if !usable {
		l.mayHaveMissedPods = true
		if kindsWithoutContainers[s.kind].namedByPods {
			l.mayHaveMissedGroups = true
		}
	}
	// This comes last because a bad name does not keep the gang from being read.
	s.checkMetadata()
	return usable
}

// checkUnknownKind warns of an object that creates or groups Pods. Other objects, such as Services, are ignored.
func (l *linter) checkUnknownKind(s *source) {
	if _, listed := kindsWithoutContainers[s.kind]; !listed && !s.hasContainers() {
		return
	}
	l.reportf(s.sub("kind"), UnknownKind, "Muster does not know the kind %s of %s, so its Pods and gangs are not checked%s",
		s.kind, s.apiVersion, unknownKindRemedies[s.apiVersion])
	l.mayHaveMissedPods = true
	l.collectPodSpecs(s.location)
}

// hasContainers reports whether there is a list of containers at any depth of the spec.
func (s *source) hasContainers() bool {
	found := false
	s.Field("spec").Find(fieldNamed("containers"), func(_ string, containers *yamldoc.Value) {
		if containers.Index(0).IsMap() { // in a CRD, "containers" is a schema and not a list
			found = true
		}
	})
	return found
}

func fieldNamed(want string) func(string) bool {
	return func(name string) bool { return name == want }
}
