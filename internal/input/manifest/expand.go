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

// expandAll expands each source. It returns those that are of a known kind and have no errors, and those that are generated for them.
func (l *linter) expandAll(sources []*source) []*source {
	inFiles := sets.New[workload.Key]()
	for i, s := range sources {
		s.meta.UID = types.UID(strconv.Itoa(i))
		inFiles.Insert(s.key())
	}
	for _, s := range sources {
		s.ownerInFiles = inFiles.Has(s.ownerKey())
		if s.isMadeAgain() {
			s.whyNoGang = "an object whose owner is in the files is read with that owner"
		} else {
			l.expand(s)
		}
	}
	l.sources = newSourceIndex(sources)
	var usable []*source
	for _, s := range sources {
		if needed := l.sources.resolve(s.refersTo, s); needed != nil {
			l.filesInUse.Insert(needed.file)
		}
		if !s.usable {
			continue
		}
		usable = append(usable, s)
		if s.generate != nil {
			usable = append(usable, l.expandGenerated(s)...)
		}
	}
	l.addDelegatedGroups(usable)
	return usable
}

// isMadeAgain reports whether expanding the source's owner creates the object. A dump of a cluster has both a controller and its Pods.
func (s *source) isMadeAgain() bool { return s.ownerInFiles && !traitsOfKinds[s.kind].isGroup }

// expand calls the function of the source's kind, and checks the result.
func (l *linter) expand(s *source) {
	expandKind := kinds[s.apiVersion+" "+s.kind]
	if expandKind == nil {
		l.checkUnknownKind(s)
		return
	}
	meta := s.Field("metadata")
	meta.Field("labels").Decode(&s.meta.Labels, yamldoc.Lenient)
	meta.Field("annotations").Decode(&s.meta.Annotations, yamldoc.Lenient)
	checkValuesAreText(meta, &s.meta)
	expandKind(s)
	for _, set := range s.podSets {
		l.checkPodSet(set)
	}
	if len(s.podSets) > 0 && s.whyNoGang == "" {
		s.whyNoGang = "the number of Pods is 0"
	}

	// A full report marks no more values as faulty, so then any source may have errors.
	s.usable = !s.Faulty() && !s.yamlReport.Full()
	if !s.usable {
		l.mayHaveMissedPods = true
		if traitsOfKinds[s.kind].namedByPods {
			l.mayHaveMissedGroups = true
		}
	}
	// This comes last because a bad name does not keep the gang from being read.
	s.checkMetadata()
}
