package manifest

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// maxGeneratedBytes bounds the manifests that are generated for all the files together. Many objects may use one large template.
const maxGeneratedBytes = 32 << 20

// generatedObject is a manifest that a controller would write, of a kind in the table. It is then read like one in a file.
type generatedObject struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     any               `json:"spec"`
	// origins must cover every path at which there can be a finding.
	origins []origin
}

// expandGenerated returns the usable sources of the objects that a source's controller would write.
func (l *linter) expandGenerated(maker *source) []*source {
	if l.generatedBytes > maxGeneratedBytes {
		maker.Errorf("lint reads no more than %d MiB of the objects that controllers would make; check fewer at once", maxGeneratedBytes>>20)
		return nil
	}
	var usable []*source
	for _, object := range maker.generate(l) {
		key := workload.Key{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: maker.meta.Namespace, Name: object.Metadata.Name}
		if dumped := l.sources.resolve(key, maker); dumped != nil && dumped.usable && dumped.ownerKey() == maker.key() {
			continue
		}
		s := l.parseGenerated(object, maker)
		if s == nil {
			return nil
		}
		maker.generated = append(maker.generated, s)
		l.expand(s)
		l.reportAsWritten(s)
		if !s.usable {
			maker.whyNoGang = "what its controller would make has errors"
			return nil
		}
		usable = append(usable, s)
	}
	return usable
}

// parseGenerated returns nil if the object is past the limits of a file.
func (l *linter) parseGenerated(object generatedObject, maker *source) *source {
	data, _ := json.Marshal(object) // It was decoded from text, and so encodes.
	l.generatedBytes += len(data)
	parsed := yamldoc.ParseFile(data)
	if len(parsed.Documents) == 0 {
		maker.Errorf("lint cannot read its %s: %s", object.Kind, parsed.Report.Errors()[0].Message)
		return nil
	}
	doc := location{file: maker.file, Value: parsed.Documents[0], origins: append(object.origins, origin{from: maker.location})}
	s := l.sourcesIn(doc, parsed.Report)[0]
	s.maker = maker
	s.meta.UID = maker.meta.UID + "/" + types.UID(s.kind)
	s.ownerInFiles = s.ownerKey() == maker.key()
	return s
}

// reportAsWritten moves the faults of a generated object to the places that the user wrote.
func (l *linter) reportAsWritten(s *source) {
	for _, fault := range s.yamlReport.Errors() {
		s.sub(fault.Path).asWritten().Errorf("%s", fault.Message)
	}
	for _, fault := range s.yamlReport.Warnings() {
		l.reportf(s.sub(fault.Path), workload.Ignored, "%s", fault.Message)
	}
}

// sourceIndex finds the object that another refers to: in the same file first, and then in all files. The first object wins.
type sourceIndex map[scopedKey]*source

func newSourceIndex(sources []*source) sourceIndex {
	index := sourceIndex{}
	for _, s := range sources {
		key := s.key()
		if traitsOfKinds[s.kind].hasNoNamespace {
			key.Namespace = ""
		}
		for _, scope := range s.scopes(key) {
			if index[scope] == nil {
				index[scope] = s
			}
		}
	}
	return index
}

// resolve returns the source that a key means to another, or nil.
func (index sourceIndex) resolve(key workload.Key, referrer *source) *source {
	for _, scope := range referrer.scopes(key) {
		if s := index[scope]; s != nil {
			return s
		}
	}
	return nil
}
