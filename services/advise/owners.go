package advise

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// submittedPod is the name of a Pod that Muster creates: its job id, and its attempt from 0.
var submittedPod = regexp.MustCompile(`^armada-([0-9a-z]{26})-(\d+)$`)

// membership is a Pod's workload and, in a submitted gang, its role.
type membership struct {
	events.Owner
	role string
}

// owners says whose a Pod is: by the gangs' records where there is one, and else by its namespace.
type owners struct {
	queues []config.Queue
	gangs  map[string]submittedGang
	// adopted has the queues of the Pods that others created.
	adopted map[podRef]string
	// users has, for a namespace, the queue of all the gangs that are recorded in it.
	users map[string]string
}

type submittedGang struct {
	queue, name string
	attempt     int
	roles       []submittedRole
	// ranks has each member's role in the last attempt. Another's differ only if there are extras.
	ranks  []int
	extras bool
}

type submittedRole struct{ name, namespace string }

func newOwners(queues []config.Queue) *owners {
	return &owners{queues: queues, gangs: map[string]submittedGang{}, adopted: map[podRef]string{}, users: map[string]string{}}
}

func loadOwners(ctx context.Context, env *service.Env) (*owners, error) {
	o := newOwners(env.Config.Queues)
	if err := env.Gangs.ChangedSince(ctx, new(gangs.Cursor), o.add); err != nil {
		return nil, fmt.Errorf("read the gangs: %w", err)
	}
	return o, nil
}

func (o *owners) add(r gang.Record) {
	if r.Adopted() {
		o.users[r.Workload.Namespace] = agree(o.users[r.Workload.Namespace], r.Queue)
		for i := range r.Members {
			pod := podRef{r.Workload.Namespace, r.Members[i].Pod.Name}
			o.adopted[pod] = agree(o.adopted[pod], r.Queue)
		}
		return
	}
	g := submittedGang{queue: r.Queue, name: r.Name, attempt: r.Attempt}
	sharing := map[string]int{}
	for i := range r.Roles {
		sharing[r.Roles[i].Name]++
	}
	for i := range r.Roles {
		role := submittedRole{r.Roles[i].Name, r.Roles[i].Namespace}
		o.users[role.namespace] = agree(o.users[role.namespace], r.Queue)
		if sharing[role.name] > 1 { // an Armada gang has a role for each template, all with one name
			role.name = fmt.Sprintf("%s-%d", role.name, i)
		}
		g.roles, g.extras = append(g.roles, role), g.extras || r.Roles[i].Min < r.Roles[i].Count
	}
	for i := range r.Members {
		g.ranks = append(g.ranks, r.Members[i].Role)
	}
	o.gangs[r.ID] = g
}

// agree is the queue that both name. The first may be empty.
func agree(a, b string) string {
	if a == "" || a == b {
		return b
	}
	return events.SharedQueue
}

// submitted finds the gang for which Muster created a Pod, if it still has the record.
func (o *owners) submitted(namespace, pod string) (membership, bool) {
	match := submittedPod.FindStringSubmatch(pod)
	if match == nil {
		return membership{}, false
	}
	id, rank, _ := ids.Parse(match[1])
	g := o.gangs[id]
	if !slices.ContainsFunc(g.roles, func(role submittedRole) bool { return role.namespace == namespace }) {
		return membership{}, false
	}
	m := membership{Owner: events.Owner{Queue: g.queue, Namespace: namespace, Kind: advice.KindGang, Workload: g.name}}
	switch {
	case len(g.roles) == 1:
		m.role = g.roles[0].name
	case rank >= 0 && rank < len(g.ranks) && (!g.extras || match[2] == strconv.Itoa(g.attempt-1)):
		m.role = g.roles[g.ranks[rank]].name
	default: // its role is no longer known, and another's usage would mislead
		m.Kind, m.Workload = advice.KindPod, pod
	}
	return m, true
}

// queue is that of a workload with these Pods. Where it could be more than one tenant's, it is none's.
func (o *owners) queue(namespace string, pods []string) (queue string) {
	for _, pod := range pods {
		if recorded := o.adopted[podRef{namespace, pod}]; recorded != "" {
			queue = agree(queue, recorded)
		}
	}
	if queue != "" {
		return queue
	}
	for _, q := range o.queues {
		if slices.Contains(q.SubmissionNamespaces(), namespace) {
			queue = agree(queue, q.Name)
		}
	}
	switch {
	case queue != "" && queue != events.SharedQueue:
		return queue
	case o.namesake(namespace) && !slices.ContainsFunc(pods, submittedPod.MatchString): // any queue may have submitted that
		return namespace
	}
	return events.SharedQueue
}

// namesake reports whether the queue that a namespace's Pods are in by default may use it,
// and no other lists it or is known to have used it.
func (o *owners) namesake(namespace string) bool {
	exists := len(o.queues) == 0 && events.ValidName(namespace)
	for _, q := range o.queues {
		listed := slices.Contains(q.Namespaces, namespace)
		if q.Name == namespace {
			exists = listed || len(q.Namespaces) == 0
		} else if listed {
			return false
		}
	}
	return exists && agree(o.users[namespace], namespace) == namespace
}
