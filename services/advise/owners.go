package advise

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

// submittedPodName matches the name of a Pod that Muster creates. It captures the job id, and the attempt counted from 0.
var submittedPodName = regexp.MustCompile(`^armada-([0-9a-z]{26})-(\d+)$`)

// podOwner is a Pod's workload and, if that is a submitted gang, the Pod's role.
type podOwner struct {
	events.Owner
	role string
}

// ownerIndex says which queue a Pod belongs to: by the record of the Pod's gang if there is one, and otherwise by its namespace.
// Wherever the answer could be more than one queue, it is [events.SharedQueue], so that no tenant sees another's workload.
type ownerIndex struct {
	queues []config.Queue
	// submitted has the submitted gangs by id.
	submitted map[string]submittedGang
	// queueOfPod has the queue of each Pod of an adopted gang.
	queueOfPod map[podRef]string
	// queuesInNamespace has the queues of the gangs that are recorded in each namespace.
	queuesInNamespace map[string]sets.Set[string]
}

// submittedGang is the part of a record that identifies the Pods that Muster created for the gang.
type submittedGang struct {
	queue, name string
	attempt     int
	roles       []submittedRole
	// roleOfRank has the index of each member's role in the last attempt. Earlier attempts differ only if the gang has extras.
	roleOfRank []int
	hasExtras  bool
}

type submittedRole struct{ name, namespace string }

func newOwnerIndex(queues []config.Queue) *ownerIndex {
	return &ownerIndex{
		queues:            queues,
		submitted:         map[string]submittedGang{},
		queueOfPod:        map[podRef]string{},
		queuesInNamespace: map[string]sets.Set[string]{},
	}
}

// loadOwners indexes the records of all gangs, live and finished.
func loadOwners(ctx context.Context, env *service.Env) (*ownerIndex, error) {
	index := newOwnerIndex(env.Config.Queues)
	if err := env.Gangs.ChangedSince(ctx, new(gangs.Cursor), index.add); err != nil {
		return nil, fmt.Errorf("read the gangs: %w", err)
	}
	return index, nil
}

func (index *ownerIndex) add(record gang.Record) {
	if record.Adopted() {
		index.addAdopted(&record)
	} else {
		index.addSubmitted(&record)
	}
}

func (index *ownerIndex) addAdopted(record *gang.Record) {
	namespace := record.Workload.Namespace
	index.addNamespaceUser(namespace, record.Queue)
	for i := range record.Members {
		pod := podRef{namespace: namespace, name: record.Members[i].Pod.Name}
		index.queueOfPod[pod] = mergeQueues(index.queueOfPod[pod], record.Queue)
	}
}

func (index *ownerIndex) addSubmitted(record *gang.Record) {
	rolesWithName := map[string]int{}
	for i := range record.Roles {
		rolesWithName[record.Roles[i].Name]++
	}
	g := submittedGang{queue: record.Queue, name: record.Name, attempt: record.Attempt}
	for i := range record.Roles {
		role := &record.Roles[i]
		index.addNamespaceUser(role.Namespace, record.Queue)
		name := role.Name
		if rolesWithName[name] > 1 { // an Armada gang has a role for each template, and they all have the same name
			name = fmt.Sprintf("%s-%d", name, i)
		}
		g.roles = append(g.roles, submittedRole{name: name, namespace: role.Namespace})
		if role.Min < role.Count {
			g.hasExtras = true
		}
	}
	for i := range record.Members {
		g.roleOfRank = append(g.roleOfRank, record.Members[i].Role)
	}
	index.submitted[record.ID] = g
}

func (index *ownerIndex) addNamespaceUser(namespace, queue string) {
	if index.queuesInNamespace[namespace] == nil {
		index.queuesInNamespace[namespace] = sets.New[string]()
	}
	index.queuesInNamespace[namespace].Insert(queue)
}

// queuesThatUse returns the queues to which a workload in the namespace may belong.
func (index *ownerIndex) queuesThatUse(namespace string) sets.Set[string] {
	return index.queuesInNamespace[namespace].Clone().Insert(index.queueOf(namespace, nil))
}

// mergeQueues returns queue if the queue so far is empty or the same, and otherwise the shared queue.
func mergeQueues(soFar, queue string) string {
	if soFar == "" || soFar == queue {
		return queue
	}
	return events.SharedQueue
}

// submittedOwner returns the gang for which Muster created a Pod. It returns false for any other Pod, and if the record has expired.
func (index *ownerIndex) submittedOwner(namespace, podName string) (podOwner, bool) {
	match := submittedPodName.FindStringSubmatch(podName)
	if match == nil {
		return podOwner{}, false
	}
	jobID, attemptFromZero := match[1], match[2]
	gangID, rank, _ := ids.Parse(jobID)
	g := index.submitted[gangID]
	if !slices.ContainsFunc(g.roles, func(role submittedRole) bool { return role.namespace == namespace }) {
		return podOwner{}, false
	}
	role, ok := g.roleOf(rank, attemptFromZero)
	if !ok { // the Pod is shown on its own, because its usage would mislead under another role
		return podOwner{Owner: events.Owner{Queue: g.queue, Namespace: namespace, Kind: advice.KindPod, Workload: podName}}, true
	}
	return podOwner{Owner: events.Owner{Queue: g.queue, Namespace: namespace, Kind: advice.KindGang, Workload: g.name}, role: role}, true
}

// roleOf returns the name of the role that a rank had in an attempt, or false if the record cannot tell.
func (g submittedGang) roleOf(rank int, attemptFromZero string) (string, bool) {
	if len(g.roles) == 1 {
		return g.roles[0].name, true
	}
	isLastAttempt := attemptFromZero == strconv.Itoa(g.attempt-1)
	ranksMayDiffer := g.hasExtras && !isLastAttempt
	if ranksMayDiffer || rank < 0 || rank >= len(g.roleOfRank) {
		return "", false
	}
	return g.roles[g.roleOfRank[rank]].name, true
}

// queueOf returns the queue of the workload that has the named Pods. It tries, in order: the records of the Pods' gangs,
// the only queue that may submit to the namespace, and the queue that is named after the namespace.
func (index *ownerIndex) queueOf(namespace string, podNames []string) string {
	if queue := index.recordedQueue(namespace, podNames); queue != "" {
		return queue
	}
	if queue := index.submittingQueue(namespace); queue != "" && queue != events.SharedQueue {
		return queue
	}
	// A submitted Pod whose record has expired may be from any queue that can submit to the namespace.
	hasSubmittedPod := slices.ContainsFunc(podNames, submittedPodName.MatchString)
	if index.belongsToQueueOfSameName(namespace) && !hasSubmittedPod {
		return namespace
	}
	return events.SharedQueue
}

// recordedQueue merges the queues of the adopted gangs that had any of the Pods. It returns "" if there are none.
func (index *ownerIndex) recordedQueue(namespace string, podNames []string) string {
	queue := ""
	for _, name := range podNames {
		if recorded := index.queueOfPod[podRef{namespace: namespace, name: name}]; recorded != "" {
			queue = mergeQueues(queue, recorded)
		}
	}
	return queue
}

// submittingQueue merges the configured queues that may submit to a namespace. It returns "" if there are none.
func (index *ownerIndex) submittingQueue(namespace string) string {
	queue := ""
	for _, configured := range index.queues {
		if slices.Contains(configured.SubmissionNamespaces(), namespace) {
			queue = mergeQueues(queue, configured.Name)
		}
	}
	return queue
}

// belongsToQueueOfSameName reports whether the default queue of a namespace's Pods exists and may use the namespace,
// and no other queue lists the namespace or has had a gang in it.
func (index *ownerIndex) belongsToQueueOfSameName(namespace string) bool {
	if !sets.New(namespace).IsSuperset(index.queuesInNamespace[namespace]) {
		return false
	}
	if len(index.queues) == 0 { // every valid name is that of a queue
		return events.ValidName(namespace)
	}
	mayUse := false
	for _, queue := range index.queues {
		listsNamespace := slices.Contains(queue.Namespaces, namespace)
		if queue.Name == namespace {
			mayUse = listsNamespace || len(queue.Namespaces) == 0
		} else if listsNamespace {
			return false
		}
	}
	return mayUse
}
