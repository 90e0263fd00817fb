package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// maxKindsListed bounds the kinds that one message names.
const maxKindsListed = 8

// markFilesInUse notes each file that has a part in a workload: its object, its Pods, or a group between the two.
func (l *linter) markFilesInUse(w *fileWorkload) {
	l.filesInUse.Insert(w.location().file)
	for _, set := range w.podSetOf {
		l.filesInUse.Insert(set.file)
	}
	keys := append(slices.Collect(maps.Keys(w.podsByKey)), w.key)
	for seen := sets.New(keys...); len(keys) > 0; keys = keys[1:] {
		if object := w.Object(keys[0]); object != nil {
			l.filesInUse.Insert(w.index.sourceOf[object].file)
		}
		for _, child := range w.Children(keys[0]) {
			if key := workload.KeyOfObject(child); !seen.Has(key) {
				seen.Insert(key)
				keys = append(keys, key)
			}
		}
	}
}

// reportFilesWithNoGang speaks of each file that has no part in any gang, unless a finding already says why.
func (l *linter) reportFilesWithNoGang(files []File, sources []*source) {
	explained := l.filesInUse.Clone()
	for _, finding := range l.Findings {
		if finding.Severity == Error || finding.Code == UnknownKind || finding.Code == MissingRuntime {
			explained.Insert(finding.File)
		}
	}
	sourcesByFile := map[string][]*source{}
	for _, s := range sources {
		sourcesByFile[s.file] = append(sourcesByFile[s.file], s)
	}
	for _, file := range files {
		if explained.Has(file.Name) {
			continue
		}
		fault := events.Fault{Line: 1, Message: "found no gang in this file, which has " + describeContents(sourcesByFile[file.Name])}
		l.Findings = append(l.Findings, Finding{File: file.Name, Fault: fault, Severity: Warning, Code: NoGang})
	}
}

// describeContents counts the objects of each kind, and says why they make no gang.
func describeContents(sources []*source) string {
	if len(sources) == 0 {
		return "no objects"
	}
	counts := map[string]int{}
	reasons := sets.New[string]()
	for _, s := range sources {
		counts[s.kind]++
		if s.whyNoGang != "" {
			reasons.Insert(s.whyNoGang)
		}
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprintf("%.63s (%d)", kind, counts[kind]))
	}
	if len(kinds) > maxKindsListed {
		kinds = append(kinds[:maxKindsListed], "and other kinds")
	}
	if len(reasons) == 0 {
		reasons.Insert("nothing there has a Pod template")
	}
	return "only " + strings.Join(kinds, ", ") + "; " + strings.Join(sets.List(reasons), "; ")
}
