package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// ordinaryUser owns the jobs of a queue that lists neither users nor partitions.
const ordinaryUser = "nobody"

// Rights are what a queue may use on the authority of the pool's token.
type Rights struct {
	Partitions   []string
	QoS          []string
	Reservations []string
}

// cover reports whether the rights list all that a job names. They may not, if the gang is older than the list.
func (r Rights) cover(request api.Request) bool {
	allListed := func(names string, listed []string) bool {
		return sets.New(listed...).HasAll(model.SlurmNames(names)...)
	}
	return request.Partition != "" &&
		allListed(request.Partition, r.Partitions) &&
		allListed(request.QoS, r.QoS) &&
		allListed(request.Reservation, r.Reservations)
}

// submitWithRights submits a job with no more rights than its queue has.
//
// Setting the job's user is not enough. Slurm checks a RootOnly partition and a QoS against
// whoever submits, and the token is usually root's. So Muster submits as the user.
func (p *Planner) submitWithRights(s *submission) []Action {
	if p.settings.Rights[s.gang.Queue].cover(s.request) {
		return []Action{Submit{Request: s.request, submission: s}}
	}
	if s.request.Priority.Set {
		return p.probeRights(s)
	}
	return []Action{Submit{Request: s.request, As: s.user(), submission: s}}
}

func (s *submission) user() string { return cmp.Or(s.request.User, ordinaryUser) }

// probeRights is for a job that only the token can submit: one with a priority, with a group that is not the
// user's first, or with a user that has no name. The user submits probes first, and the token submits the job
// only if Slurm takes them all. Slurm takes a list of partitions or QoS of which the user may have only a
// part, so each name gets a probe. For example, partitions "a,b" with QoS "q" are probed as (a, q) and (b, q).
func (p *Planner) probeRights(s *submission) []Action {
	partitions := namesOrDefault(s.request.Partition)
	qos := namesOrDefault(s.request.QoS)
	s.rightsProbes = nil
	for i := range max(len(partitions), len(qos)) {
		probe := p.asProbe(s.request)
		probe.User = ""
		probe.Group = ""
		probe.Partition = partitions[i%len(partitions)]
		probe.QoS = qos[i%len(qos)]
		s.rightsProbes = append(s.rightsProbes, probe)
	}
	return s.nextProbeOrJob()
}

// nextProbeOrJob submits the next probe of the user's rights. When none is left, the token submits the job for the user.
func (s *submission) nextProbeOrJob() []Action {
	if len(s.rightsProbes) == 0 {
		request := s.request
		request.User = s.user()
		return []Action{Submit{Request: request, submission: s}}
	}
	probe := s.rightsProbes[0]
	s.rightsProbes = s.rightsProbes[1:]
	return []Action{Submit{Request: probe, As: s.user(), submission: s, probesRights: true}}
}

// namesOrDefault returns each name in a list once. For an empty list it returns "", which leaves the choice to Slurm.
func namesOrDefault(list string) []string {
	if list == "" {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(model.SlurmNames(list))))
}
