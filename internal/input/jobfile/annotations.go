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

	maxAnnotations = 1000
)

// The annotations by which an Armada job or a Pod describes its gang.
const (
	gangIDAnnotation      = model.AnnotationID
	cardinalityAnnotation = model.AnnotationCardinality
	uniformityAnnotation  = armadaPrefix + "gangNodeUniformityLabel"
	failFastAnnotation    = armadaPrefix + "failFast"

	onMemberFailureAnnotation   = musterPrefix + "on-member-failure"
	onPreemptionAnnotation      = musterPrefix + "on-preemption"
	maxRestartsAnnotation       = musterPrefix + "max-restarts"
	requiredTopologyAnnotation  = musterPrefix + "required-topology"
	preferredTopologyAnnotation = musterPrefix + "preferred-topology"
	segmentAnnotation           = musterPrefix + "segment"
	poolAnnotation              = musterPrefix + "pool"
	queueAnnotation             = musterPrefix + "queue"
	submitterAnnotation         = musterPrefix + "submitter"
)

// gangAnnotations lists the annotations above. An annotation that is missing from the list is rejected
// as unknown. The Pods of one workload must agree on each, and the short form, which has fields, allows none.
var gangAnnotations = []string{
	gangIDAnnotation,
	cardinalityAnnotation,
	uniformityAnnotation,
	failFastAnnotation,
	onMemberFailureAnnotation,
	onPreemptionAnnotation,
	maxRestartsAnnotation,
	requiredTopologyAnnotation,
	preferredTopologyAnnotation,
	segmentAnnotation,
	poolAnnotation,
	queueAnnotation,
	submitterAnnotation,
}

var knownAnnotations = append([]string{model.AnnotationSimulatedDuration, model.AnnotationSimulatedExitCode}, gangAnnotations...)

// checkAnnotations checks the keys of all annotations, and the values of those for simulated clusters.
func checkAnnotations(at *yamldoc.Value, annotations map[string]string) {
	if len(annotations) > maxAnnotations {
		at.Errorf("there are %d annotations, and the limit is %d", len(annotations), maxAnnotations)
		return
	}
	for key := range annotations {
		if !slices.Contains(knownAnnotations, key) {
			checkUnknownAnnotation(at.Field(key), key)
		}
	}
	if _, isSet := annotations[model.AnnotationSimulatedDuration]; isSet {
		at.Field(model.AnnotationSimulatedDuration).Decode(new(time.Duration), yamldoc.Strict)
	}
	if text, isSet := annotations[model.AnnotationSimulatedExitCode]; isSet {
		if _, err := strconv.ParseUint(strings.TrimSpace(text), 10, 8); err != nil {
			at.Field(model.AnnotationSimulatedExitCode).Errorf("expected an exit code from 0 to 255, but found %q", text)
		}
	}
}

// checkUnknownAnnotation rejects a key that resembles a known annotation.
// Ignoring a misspelt gangId would run the gang's members as separate jobs.
func checkUnknownAnnotation(at *yamldoc.Value, key string) {
	intended := Intended(key)
	lowerKey := strings.ToLower(key)
	switch {
	case intended != "":
		at.Errorf("unknown annotation; did you mean %q?", intended)
	case strings.HasPrefix(lowerKey, musterPrefix) || strings.HasPrefix(lowerKey, armadaPrefix+"gang"):
		at.Errorf("unknown annotation; the known ones are %s", strings.Join(knownAnnotations, ", "))
	default:
		config.CheckKey(at, lowerKey)
	}
}

// checkMisplacedAnnotations rejects a known annotation that appears anywhere under at,
// unless the annotation is also among the effective annotations. Wrong indentation would
// split a gang just as a misspelling would. intended is [Intended] or [IntendedForSlurm].
func checkMisplacedAnnotations(at *yamldoc.Value, effective map[string]string, intended func(key string) string) {
	isMisplaced := func(key string) bool {
		if _, isEffective := effective[key]; isEffective {
			return false
		}
		known := intended(key)
		_, isEffective := effective[known]
		return known != "" && !isEffective
	}
	at.Find(isMisplaced, func(key string, keyAt *yamldoc.Value) {
		keyAt.Errorf("this has no effect here; put %s in each job's annotations", intended(key))
	})
}

// knownFragments is a quick filter for [Intended]. A key that is within two edits of
// a known annotation still contains one of these fragments, and most other keys contain none.
var knownFragments = []string{"gang", "arm", "ada", "project", "mus", "ter.", "dev/"}

// Intended returns the known annotation that key is, or is a misspelling of. It returns "" if there is none.
func Intended(key string) string {
	lowerKey := strings.ToLower(key)
	if !slices.ContainsFunc(knownFragments, func(fragment string) bool { return strings.Contains(lowerKey, fragment) }) {
		return ""
	}
	if closest := yamldoc.Closest(key, knownAnnotations); closest != "" {
		return closest
	}
	nameStart := strings.LastIndex(lowerKey, "/") + 1
	for _, known := range knownAnnotations {
		if matchesWithWrongPrefix(lowerKey[:nameStart], lowerKey[nameStart:], known) {
			return known
		}
	}
	return ""
}

// matchesWithWrongPrefix reports whether a key has the name of a known annotation, under a prefix
// that is missing or that only resembles the right prefix. Examples are gangId and armada.io/gangId.
func matchesWithWrongPrefix(prefix, name, known string) bool {
	_, knownName, _ := strings.Cut(known, "/")
	if prefix == "" {
		return strings.HasPrefix(knownName, "gang") && strings.EqualFold(name, knownName)
	}
	// Armada has annotations of its own for pools and queues, which are no misspellings of Muster's.
	armadaHasSameName := known == poolAnnotation || known == queueAnnotation
	resemblesArmada := strings.Contains(prefix, "armada") && !armadaHasSameName
	if !strings.Contains(prefix, "muster") && !resemblesArmada {
		return false
	}
	return yamldoc.Closest(name, []string{knownName}) != ""
}
