package manifest

import (
	"github.com/muster-scheduler/muster/internal/input/foreign"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// checkUnknownKind warns of an object that creates or groups Pods, or that is for another
// scheduler's gangs or topology. Other objects, such as Services, are passed over.
func (l *linter) checkUnknownKind(s *source) {
	_, isListed := traitsOfKinds[s.kind]
	setting, isForeign := foreign.FindKind(s.Value)
	switch {
	case isForeign:
		l.reportf(s.sub("kind"), UnknownKind, "%s", setting.ManifestMessage())
	case isListed || s.hasContainers():
		l.reportf(s.sub("kind"), UnknownKind, "lint does not know the kind %s of %s, so its Pods and gangs are not checked%s",
			s.kind, s.apiVersion, unknownKindRemedies[s.apiVersion])
	default:
		s.hasNoPods = true
		return
	}
	l.mayHaveMissedPods = true
	l.collectPodSpecs(s.location)
}

// hasContainers reports whether the object has a list of containers at any depth, or names an image in its spec.
// In a CRD, those fields are schemas, and so are neither lists nor text.
func (s *source) hasContainers() bool {
	found := false
	s.Find(fieldNamed("containers"), func(_ string, containers *yamldoc.Value) {
		found = found || containers.Index(0).IsMap()
	})
	s.Field("spec").Find(fieldNamed("image"), func(_ string, image *yamldoc.Value) {
		found = found || image.Text() != ""
	})
	return found
}

func fieldNamed(want string) func(string) bool {
	return func(name string) bool { return name == want }
}
