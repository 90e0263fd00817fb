package gateway

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// podsResource counts members. Replies show it only where a node or a queue has a limit on it.
const podsResource = "pods"

// index is a summary of every gang and node. It does no I/O, and [sharedIndex] keeps it up to date.
type index struct {
	// These three know how far the buckets have been read.
	gangCursor        gangs.Cursor
	inventories       *nodes.Follower
	occupantsRevision uint64
	// forgottenChanges is the store's [gangs.Forgotten].Changes when the index was created.
	forgottenChanges uint64

	// gangs are in the order of their ids, unless gangsUnsorted is set.
	gangs         []*gangEntry
	gangsUnsorted bool
	gangsByID     map[string]*gangEntry
	// live holds the gangs that have not ended.
	live map[*gangEntry]bool
	// bookings has an element for each member that holds room on a node. One gang's elements are adjacent.
	bookings map[nodeRef][]booking

	// nodes and occupants are by cluster. A cluster's nodes are in the order of their sort keys.
	nodes     map[string][]nodeEntry
	occupants map[string]*[nodes.Shards]nodes.Occupants
}

// gangEntry is what the index keeps of a gang's record.
type gangEntry struct {
	query.Gang
	// lastEvent orders the versions of the record.
	lastEvent int
	// jobSets are the gang's own job set and those of its roles.
	jobSets []string
	// searchText is the text in which a search looks for its words, in lower case.
	searchText string
	inLine     bool
	holdsRoom  bool
	// held is the sum of the gang's bookings, and bookedNodes lists the nodes that they are on.
	held        model.Resources
	bookedNodes []nodeRef
}

// booking is the room that one member holds on its node.
type booking struct {
	gang     *gangEntry
	requests model.Resources
}

// nodeRef names a node.
type nodeRef struct{ cluster, name string }

type nodeEntry struct {
	model.Node
	// sortKey is also the cursor of a page, so a page keeps its place while other nodes come and go.
	sortKey string
}

func newIndex(forgottenChanges uint64) *index {
	return &index{
		forgottenChanges: forgottenChanges,
		gangsByID:        map[string]*gangEntry{},
		live:             map[*gangEntry]bool{},
		bookings:         map[nodeRef][]booking{},
		nodes:            map[string][]nodeEntry{},
		occupants:        map[string]*[nodes.Shards]nodes.Occupants{},
	}
}

// setGang adds a gang or replaces its entry. A record that is older than the entry is ignored.
func (x *index) setGang(record gang.Record) {
	entry, known := x.gangsByID[record.ID]
	if !known {
		entry = x.addGangEntry(record.ID)
	}
	if record.LastEvent < entry.lastEvent {
		return
	}
	x.removeBookings(entry)
	*entry = summarizeGang(&record)
	if record.State.Final() {
		delete(x.live, entry)
		return
	}
	x.live[entry] = true
	if entry.holdsRoom {
		x.addBookings(entry, &record)
	}
}

// addGangEntry appends an empty entry, which the caller must fill.
func (x *index) addGangEntry(id string) *gangEntry {
	if len(x.gangs) > 0 && id < x.gangs[len(x.gangs)-1].ID {
		x.gangsUnsorted = true
	}
	entry := new(gangEntry)
	x.gangs = append(x.gangs, entry)
	x.gangsByID[id] = entry
	return entry
}

func summarizeGang(record *gang.Record) gangEntry {
	jobSets := []string{record.JobSet}
	for i := range record.Roles {
		if jobSet := record.Roles[i].JobSet; jobSet != jobSets[len(jobSets)-1] {
			jobSets = append(jobSets, jobSet)
		}
	}
	words := append([]string{record.ID, record.Queue + "/" + record.Name}, jobSets...)
	for key, value := range record.Labels {
		words = append(words, key+"="+value)
	}
	return gangEntry{
		Gang:       describeGang(record),
		lastEvent:  record.LastEvent,
		jobSets:    jobSets,
		searchText: strings.ToLower(strings.Join(words, " ")),
		inLine:     record.InLine(),
		holdsRoom:  record.HoldsRoom(),
	}
}

func (x *index) addBookings(entry *gangEntry, record *gang.Record) {
	entry.held = model.Resources{}
	for _, rank := range record.BookedRanks() {
		member := &record.Members[rank]
		node := nodeRef{cluster: member.Cluster, name: member.Node}
		requests := record.Roles[member.Role].Needs.Requests

		onNode := x.bookings[node]
		firstOnNode := len(onNode) == 0 || onNode[len(onNode)-1].gang != entry
		if firstOnNode {
			entry.bookedNodes = append(entry.bookedNodes, node)
		}
		x.bookings[node] = append(onNode, booking{gang: entry, requests: requests})
		entry.held.Add(requests, 1)
		entry.held[podsResource]++
	}
}

func (x *index) removeBookings(entry *gangEntry) {
	for _, node := range entry.bookedNodes {
		x.bookings[node] = slices.DeleteFunc(x.bookings[node], func(b booking) bool { return b.gang == entry })
		if len(x.bookings[node]) == 0 {
			delete(x.bookings, node)
		}
	}
}

func (x *index) sortGangs() {
	if x.gangsUnsorted {
		slices.SortFunc(x.gangs, func(a, b *gangEntry) int { return cmp.Compare(a.ID, b.ID) })
		x.gangsUnsorted = false
	}
}

func (x *index) dropGangsFinishedBefore(cutoff time.Time) {
	isExpired := func(entry *gangEntry) bool { return entry.FinishedAt != nil && entry.FinishedAt.Before(cutoff) }
	for _, entry := range x.gangs {
		if isExpired(entry) {
			delete(x.gangsByID, entry.ID)
		}
	}
	x.gangs = slices.DeleteFunc(x.gangs, isExpired)
}

// SetNodes replaces all of a cluster's nodes.
func (x *index) SetNodes(cluster string, all []model.Node) {
	entries := make([]nodeEntry, len(all))
	for i, node := range all {
		entries[i] = nodeEntry{Node: node, sortKey: nodeSortKey(cluster, node.Name)}
	}
	slices.SortFunc(entries, func(a, b nodeEntry) int { return cmp.Compare(a.sortKey, b.sortKey) })
	x.nodes[cluster] = entries
}

// SetNode adds or changes one node.
func (x *index) SetNode(cluster string, node model.Node) {
	entry := nodeEntry{Node: node, sortKey: nodeSortKey(cluster, node.Name)}
	if i, found := x.findNode(cluster, entry.sortKey); found {
		x.nodes[cluster][i] = entry
	} else {
		x.nodes[cluster] = slices.Insert(x.nodes[cluster], i, entry)
	}
}

// RemoveNode takes a node off its cluster's list.
func (x *index) RemoveNode(cluster, name string) {
	if i, found := x.findNode(cluster, nodeSortKey(cluster, name)); found {
		x.nodes[cluster] = slices.Delete(x.nodes[cluster], i, i+1)
	}
}

// SetBudgets does nothing, since no answer shows them.
func (*index) SetBudgets(string, []model.Budget) {}

// findNode returns where a node is in its cluster's list, or where it would go.
func (x *index) findNode(cluster, sortKey string) (int, bool) {
	return slices.BinarySearchFunc(x.nodes[cluster], sortKey, func(entry nodeEntry, key string) int { return cmp.Compare(entry.sortKey, key) })
}

var digits = regexp.MustCompile(`[0-9]+`)

// nodeSortKey puts the length of each number before it, so that numbers sort by value.
// In cluster c, node a-2 has the key c/a-0012, which comes before a-10's key, c/a-00210.
func nodeSortKey(cluster, name string) string {
	withLength := func(number string) string { return fmt.Sprintf("%03d%s", len(number), number) }
	return cluster + "/" + digits.ReplaceAllStringFunc(name, withLength)
}

// setOccupants replaces one shard of a cluster's occupants.
func (x *index) setOccupants(cluster string, shard int, occupants nodes.Occupants) {
	if x.occupants[cluster] == nil {
		x.occupants[cluster] = new([nodes.Shards]nodes.Occupants)
	}
	x.occupants[cluster][shard] = occupants
}

// allocatedOn is what members and occupants hold on a node.
func (x *index) allocatedOn(cluster string, node *model.Node) model.Resources {
	total := model.Resources{}
	for _, booked := range x.bookings[nodeRef{cluster: cluster, name: node.Name}] {
		total.Add(booked.requests, 1)
		total[podsResource]++
	}
	if shards := x.occupants[cluster]; shards != nil {
		for _, occupant := range shards[nodes.ShardOf(node.Name)][node.Name] {
			total.Add(occupant.Requests, 1)
		}
	}
	for resource, alias := range node.Aliases {
		if total[alias] > total[resource] {
			total[resource] = total[alias]
		}
	}
	return total
}

// hidePodsUnlessLimited removes the count of Pods from allocated, unless limits has a limit on it.
func hidePodsUnlessLimited(allocated, limits model.Resources) {
	if _, limited := limits[podsResource]; !limited {
		delete(allocated, podsResource)
	}
}
