package jobfile

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	armadaPrefix = "armadaproject.io/"
	musterPrefix = "muster.dev/"

	gangID          = model.AnnotationID
	gangCardinality = model.AnnotationCardinality
	uniformityLabel = armadaPrefix + "gangNodeUniformityLabel"
	failFast        = armadaPrefix + "failFast"

	onMemberFailure   = musterPrefix + "on-member-failure"
	onPreemption      = musterPrefix + "on-preemption"
	maxRestarts       = musterPrefix + "max-restarts"
	requiredTopology  = musterPrefix + "required-topology"
	preferredTopology = musterPrefix + "preferred-topology"
	segment           = musterPrefix + "segment"
	poolAnnotation    = musterPrefix + "pool"
	queueAnnotation   = musterPrefix + "queue"
)

// gangAnnotations shape the gang. The short form has fields for them instead.
var gangAnnotations = []string{
	gangID, gangCardinality, uniformityLabel, failFast, onMemberFailure, onPreemption,
	maxRestarts, requiredTopology, preferredTopology, segment, poolAnnotation, queueAnnotation,
}

var knownAnnotations = append([]string{model.AnnotationSimulatedDuration, model.AnnotationSimulatedExitCode}, gangAnnotations...)

// annotated finds the settings that annotations can hold.
func annotated(annotations *yamldoc.Value) settings {
	field := annotations.Field
	s := settings{
		name: field(gangID), size: field(gangCardinality), pool: field(poolAnnotation),
		required: field(uniformityLabel), preferred: field(preferredTopology), segment: field(segment),
		onFailure: field(onMemberFailure), onPreemption: field(onPreemption), restartLimit: field(maxRestarts),
	}
	if ours := field(requiredTopology); s.required.Text() == "" {
		s.required = ours
	} else if ours.Present() && ours.Text() != s.required.Text() {
		ours.Errorf("this differs from %s, which means the same; keep one", uniformityLabel)
	}
	return s
}

// checkAnnotations refuses a key that looks like one of ours and is not.
// Ignoring a misspelt gangId would run the members as separate jobs.
func checkAnnotations(at *yamldoc.Value, annotations map[string]string) {
	if len(annotations) > maxAnnotations {
		at.Errorf("there are %d annotations, and the limit is %d", len(annotations), maxAnnotations)
		return
	}
	for key := range annotations {
		if slices.Contains(knownAnnotations, key) {
			continue
		}
		at, lower := at.Field(key), strings.ToLower(key)
		switch meant := Intended(key); {
		case meant != "":
			at.Errorf("unknown annotation; did you mean %q?", meant)
		case strings.HasPrefix(lower, musterPrefix) || strings.HasPrefix(lower, armadaPrefix+"gang"):
			at.Errorf("unknown annotation; the known ones are %s", strings.Join(knownAnnotations, ", "))
		default:
			config.CheckKey(at, lower)
		}
	}
	if _, ok := annotations[model.AnnotationSimulatedDuration]; ok {
		at.Field(model.AnnotationSimulatedDuration).Decode(new(time.Duration), yamldoc.Strict)
	}
	if text, ok := annotations[model.AnnotationSimulatedExitCode]; ok {
		if _, err := strconv.ParseUint(strings.TrimSpace(text), 10, 8); err != nil {
			at.Field(model.AnnotationSimulatedExitCode).Errorf("expected an exit code from 0 to 255, but found %q", text)
		}
	}
}

// checkStrays refuses one of our annotations anywhere under at, unless it is
// also set where it counts. A slip in indenting would split a gang as surely as
// one in spelling.
func checkStrays(at *yamldoc.Value, set map[string]string, intended func(key string) string) {
	at.Find(func(key string) bool {
		if _, ok := set[key]; ok {
			return false
		}
		meant := intended(key)
		_, alsoSet := set[meant]
		return meant != "" && !alsoSet
	}, func(key string, at *yamldoc.Value) {
		at.Errorf("this has no effect here; put %s in each job's annotations", intended(key))
	})
}

// Intended is the known annotation that key is, or is a slip for, or else "".
func Intended(key string) string {
	lower := strings.ToLower(key)
	// Most keys are nothing like ours, and two slips cannot spoil all of these.
	if !slices.ContainsFunc([]string{"gang", "arm", "ada", "project", "mus", "ter.", "dev/"}, func(part string) bool { return strings.Contains(lower, part) }) {
		return ""
	}
	if closest := yamldoc.Closest(key, knownAnnotations); closest != "" {
		return closest
	}
	// The right name under a prefix that is missing, or only resembles ours.
	slash := strings.LastIndex(lower, "/") + 1
	prefix, name := lower[:slash], lower[slash:]
	for _, known := range knownAnnotations {
		_, knownName, _ := strings.Cut(known, "/")
		// Armada has pools and queues of its own.
		ours := strings.Contains(prefix, "muster") ||
			strings.Contains(prefix, "armada") && known != poolAnnotation && known != queueAnnotation
		if ours && yamldoc.Closest(name, []string{knownName}) != "" ||
			prefix == "" && strings.HasPrefix(knownName, "gang") && strings.EqualFold(name, knownName) {
			return known
		}
	}
	return ""
}
