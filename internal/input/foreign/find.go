package foreign

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Place is what a setting is written as.
type Place int

// The places. A Kind is a whole object, and is reported at its field "kind".
const (
	Label Place = iota
	Annotation
	Resource
	Field
	Kind
)

// Setting is another scheduler's setting in a document.
type Setting struct {
	At    *yamldoc.Value
	Place Place
	// Name is the key, or the name of the field or the kind.
	Name string

	scheduler string
	subject   *subject
}

// ManifestMessage says that Muster ignores the setting, and what a manifest can have instead.
func (s Setting) ManifestMessage() string { return s.effect() + "; " + s.subject.inManifest }

// JobFileMessage is the same for a job file.
func (s Setting) JobFileMessage() string {
	return s.effect() + "; " + cmp.Or(s.subject.inJobFile, s.subject.inManifest)
}

func (s Setting) effect() string {
	switch s.Place {
	case Resource:
		return fmt.Sprintf("Muster only counts this resource of %s, and assigns no share of a GPU, so the Pod may wait or fail to start", s.scheduler)
	case Kind:
		return fmt.Sprintf("Muster does not read this %s of %s", s.Name, s.scheduler)
	default:
		return fmt.Sprintf("Muster ignores this %s, from %s", s.subject.noun, s.scheduler)
	}
}

// keyHolders has the fields whose keys may be settings. Selectors are not among them, since they only refer to labels.
var keyHolders = []struct {
	place Place
	names []string
}{
	{Label, []string{"labels", "podLabels"}},
	{Annotation, []string{"annotations", "podAnnotations"}},
	{Resource, []string{"requests", "limits"}},
	{Resource, []string{"resources"}}, // a role's, in a job file
}

// Find returns the labels, annotations, resources and fields in a document that are other schedulers' settings, at any depth.
func Find(doc *yamldoc.Value) []Setting {
	var settings []Setting
	for _, holder := range keyHolders {
		isHolder := func(name string) bool { return slices.Contains(holder.names, name) }
		doc.Find(isHolder, func(_ string, keys *yamldoc.Value) {
			settings = append(settings, findKeys(keys, holder.place)...)
		})
	}
	for i := range schedulers {
		settings = append(settings, schedulers[i].findFields(doc)...)
	}
	return settings
}

// FindKind returns the document's object as a setting, if it is of another scheduler's kind for gangs or topology.
func FindKind(doc *yamldoc.Value) (Setting, bool) {
	at := doc.Field("kind")
	for i := range schedulers {
		s := &schedulers[i]
		if !inDomains(apiGroup(doc), s.domains) {
			continue
		}
		if subject := subjectOf(at.Text(), s.kinds); subject != nil {
			return Setting{At: at, Place: Kind, Name: at.Text(), scheduler: s.name, subject: subject}, true
		}
	}
	return Setting{}, false
}

// findKeys returns the settings among the keys of a map.
func findKeys(keys *yamldoc.Value, place Place) []Setting {
	var settings []Setting
	keys.Find(func(string) bool { return true }, func(key string, at *yamldoc.Value) {
		for i := range schedulers {
			s := &schedulers[i]
			subject := s.subjectOfKey(key, place)
			if subject != nil && (place != Resource || subject == gpuShare) {
				settings = append(settings, Setting{At: at, Place: place, Name: key, scheduler: s.name, subject: subject})
				return
			}
		}
	})
	return settings
}

// subjectOfKey returns nil unless a key is one of the scheduler's settings.
func (s *scheduler) subjectOfKey(key string, place Place) *subject {
	prefix, _, _ := strings.Cut(key, "/")
	if inDomains(prefix, s.domains) {
		return subjectOf(key, s.keys)
	}
	subject, listed := firstMatch(s.keys, key)
	if !listed && place == Annotation {
		subject, _ = firstMatch(s.annotations, key)
	}
	return subject
}

// subjectOf returns the subject of a name in a scheduler's own domain, or nil.
func subjectOf(name string, listed []rule) *subject {
	subject, isListed := firstMatch(listed, name)
	if !isListed {
		subject, _ = firstMatch(subjectsByWords, name)
	}
	return subject
}

func (s *scheduler) findFields(doc *yamldoc.Value) []Setting {
	group := apiGroup(doc)
	if !inDomains(group, s.domains) && !slices.Contains(s.alsoInGroups, group) {
		return nil
	}
	var settings []Setting
	for _, f := range s.fields {
		doc.Field("spec").Find(func(name string) bool { return name == f.name }, func(_ string, at *yamldoc.Value) {
			if f.applies == nil || f.applies(at) {
				settings = append(settings, Setting{At: at, Place: Field, Name: f.name, scheduler: s.name, subject: f.subject})
			}
		})
	}
	return settings
}

func apiGroup(doc *yamldoc.Value) string {
	group, _, _ := strings.Cut(doc.Field("apiVersion").Text(), "/")
	return group
}

func inDomains(name string, domains []string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool {
		subdomain, hasSuffix := strings.CutSuffix(name, domain)
		return hasSuffix && (subdomain == "" || strings.HasSuffix(subdomain, "."))
	})
}
