package jobfile

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/yamldoc"
)

const (
	armadaPrefix = "armadaproject.io/"
	musterPrefix = "muster.dev/"

	gangID          = gang.AnnotationID
	gangCardinality = gang.AnnotationCardinality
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

var knownAnnotations = append([]string{gang.AnnotationSimulatedDuration, gang.AnnotationSimulatedExitCode}, gangAnnotations...)

// checkAnnotations refuses a key that looks like one of ours and is not.
// Ignoring a misspelt gangId would run the members as separate jobs.
func checkAnnotations(at *yamldoc.Value, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if slices.Contains(knownAnnotations, key) {
			continue
		}
		at, lower := at.Field(key), strings.ToLower(key)
		switch meant := intended(key); {
		case meant != "":
			at.Errorf("unknown annotation; did you mean %q?", meant)
		case strings.HasPrefix(lower, musterPrefix) || strings.HasPrefix(lower, armadaPrefix+"gang"):
			at.Errorf("unknown annotation; the known ones are %s", strings.Join(knownAnnotations, ", "))
		default:
			config.CheckKey(at, lower)
		}
	}
	if _, ok := annotations[gang.AnnotationSimulatedDuration]; ok {
		at.Field(gang.AnnotationSimulatedDuration).Decode(new(time.Duration), yamldoc.Strict)
	}
	if _, ok := annotations[gang.AnnotationSimulatedExitCode]; ok {
		number(at.Field(gang.AnnotationSimulatedExitCode), 0, 0)
	}
}

// intended is the known annotation that key is a slip for, or "".
func intended(key string) string {
	if closest := yamldoc.Closest(key, knownAnnotations); closest != "" {
		return closest
	}
	// The right name under a prefix that is missing, or only resembles ours.
	slash := strings.LastIndex(key, "/") + 1
	prefix, name := strings.ToLower(key[:slash]), key[slash:]
	ours := strings.Contains(prefix, "armada") || strings.Contains(prefix, "muster")
	for _, known := range knownAnnotations {
		_, knownName, _ := strings.Cut(known, "/")
		if ours && yamldoc.Closest(name, []string{knownName}) != "" ||
			prefix == "" && strings.HasPrefix(knownName, "gang") && strings.EqualFold(name, knownName) {
			return known
		}
	}
	return ""
}
