package foreign

import (
	"regexp"
	"strings"
)

// subject is what a setting is about.
type subject struct {
	// noun names a setting on the subject.
	noun string
	// inManifest and inJobFile say what to use instead. Most subjects need only the first.
	inManifest, inJobFile string
}

const jobFileGang = "a job file's gang is its roles, or the jobs that share an armadaproject.io/gangId"

var (
	gang = &subject{
		noun: "gang setting",
		inManifest: "a Job or a JobSet is a gang as it is, and other Pods can use scheduling.x-k8s.io/v1alpha1's PodGroup, " +
			"which they name in the label scheduling.x-k8s.io/pod-group",
		inJobFile: jobFileGang,
	}
	minimum = &subject{
		noun: "setting of a gang's minimum",
		inManifest: "annotate a Job, or a Deployment's Pod template, with kai.scheduler/batch-min-member, " +
			"or set minMember in a PodGroup of scheduling.x-k8s.io/v1alpha1",
		inJobFile: "set a role's min, or armadaproject.io/gangCardinality",
	}
	minResources = &subject{
		noun:       "total of a gang's resources",
		inManifest: "remove it, since a gang waits for room for what the Pods of its minimum request",
	}
	subgroups = &subject{
		noun:       "setting of subgroups",
		inManifest: "use a JobSet's replicated jobs or a CompositePodGroup, or annotate the Pods with muster.dev/segment",
		inJobFile:  "use roles, topology.segment or the annotation muster.dev/segment",
	}
	groupMembers = &subject{
		noun:       "setting of a pod group",
		inManifest: "remove it, since Muster takes any Pod that replaces a member, and ranks Pods by their controller's index or by kueue.x-k8s.io/pod-group-pod-index",
		inJobFile:  jobFileGang,
	}
	fastAdmission = &subject{
		noun:       "setting of a pod group",
		inManifest: "if it is true, each Pod is a gang of one, so remove it and have all the Pods made at once",
		inJobFile:  jobFileGang,
	}
	topology = &subject{
		noun:       "topology setting",
		inManifest: "annotate all the gang's Pods with muster.dev/required-topology or muster.dev/preferred-topology, whose value is a node label",
		inJobFile:  "name a node label in topology.required or topology.preferred, or in the annotation muster.dev/required-topology",
	}
	requiredTopology = &subject{
		noun:       "required topology",
		inManifest: "annotate all the gang's Pods with muster.dev/required-topology, whose value is a node label",
		inJobFile:  "name a node label in topology.required, or in the annotation muster.dev/required-topology",
	}
	preferredTopology = &subject{
		noun:       "preferred topology",
		inManifest: "annotate all the gang's Pods with muster.dev/preferred-topology, whose value is a node label",
		inJobFile:  "name a node label in topology.preferred, or in the annotation muster.dev/preferred-topology",
	}
	anyTopology = &subject{
		noun:       "topology setting",
		inManifest: "remove it, since a gang with no topology rule may go anywhere",
	}
	segments = &subject{
		noun: "topology setting for parts of a gang",
		inManifest: "annotate all the gang's Pods with muster.dev/segment, for the size of a part, " +
			"and with muster.dev/required-topology or muster.dev/preferred-topology",
		inJobFile: "use topology.segment, or the annotation muster.dev/segment",
	}
	levels = &subject{
		noun:       "description of the cluster's topology",
		inManifest: "list the node labels in the pool's topology, in Muster's configuration",
	}
	affinity = &subject{
		noun:       "setting of which Pods go together",
		inManifest: "use required Pod affinity or anti-affinity",
	}
	numa = &subject{
		noun:       "setting of topology within a node",
		inManifest: "use the kubelet's Topology Manager, and a nodeSelector for the nodes that have the policy",
	}
	gpuShare = &subject{
		noun:       "setting for sharing or choosing GPUs",
		inManifest: "request whole GPUs, MIG devices or time-sliced replicas from a device plugin, or use a ResourceClaim",
		inJobFile:  "request whole GPUs, MIG devices or time-sliced replicas from a device plugin",
	}
	slurmNodes = &subject{
		noun:       "setting of a Slurm job's nodes",
		inManifest: "on a Slurm pool, the job follows from the Pods' number, their requests and the annotations under sunk.coreweave.com/",
	}
)

// subjectsByWords gives the subject of a key or a kind that the table does not list. The first match wins.
var subjectsByWords = []rule{
	matching(`slice-(required|preferred|size|topology)|segment`, segments),
	matching(`sub-?group|podset-group`, subgroups),
	matching(`numa|cpuset|device-topology`, numa),
	matching(`task-topology`, affinity),
	matching(`unconstrained-topology`, anyTopology),
	matching(`prefer.*topology|topology.*prefer`, preferredTopology),
	matching(`require.*topology|topology.*require`, requiredTopology),
	matching(`topolog|hypernode|nvlink`, topology),
	matching(`gpu|fraction`, gpuShare),
	matching(`min-?resources`, minResources),
	matching(`min-?(member|available|parallelism|count|replicas)|partial-admission`, minimum),
	matching(`gang|pod-?group|task-?group|group-name|podclique|cosched`, gang),
}

// rule gives the subject of the names that match a pattern. A nil subject says that they are about something else.
type rule struct {
	pattern *regexp.Regexp
	subject *subject
}

// matching returns a rule for the names that contain a pattern, in any case.
func matching(pattern string, s *subject) rule {
	return rule{pattern: regexp.MustCompile("(?i)" + pattern), subject: s}
}

// named returns a rule for the names that match a pattern as a whole. A dot in it is only a dot.
func named(pattern string, s *subject) rule {
	return matching("^("+strings.ReplaceAll(pattern, ".", `\.`)+")$", s)
}

// firstMatch returns the subject in the first rule that matches a name.
func firstMatch(rules []rule, name string) (s *subject, matched bool) {
	for _, r := range rules {
		if r.pattern.MatchString(name) {
			return r.subject, true
		}
	}
	return nil, false
}
