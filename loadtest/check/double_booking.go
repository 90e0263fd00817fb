package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// The values of roomChange.sign.
const (
	releases = -1
	books    = +1
)

// roomChange is a member booking room on a node, or releasing it.
type roomChange struct {
	at       time.Time
	sign     int64
	run      *history.Run
	requests history.Resources
}

// checkNoDoubleBooking checks that the members on a node never request more than the node has. A member holds
// its room from its placement, and not only from its start, so a slow start cannot hide room that was given out twice.
func (c *checker) checkNoDoubleBooking() {
	changes := map[*history.Node][]roomChange{}
	for _, attempt := range c.attempts {
		gang := attempt.gang
		for _, run := range attempt.runs {
			node := c.nodeOf(run)
			if node == nil || node.Pool != gang.spec.Pool {
				c.violation(gang.id, "rank %d of attempt %d ran on %s/%s, which is no node of the pool %s",
					run.Rank, attempt.number, run.Cluster, run.Node, gang.spec.Pool)
				continue
			}
			changes[node] = append(changes[node], c.roomChangesOf(attempt, run)...)
		}
	}
	for i := range c.Setup.Nodes {
		node := &c.Setup.Nodes[i]
		c.countIf("nodes used", len(changes[node]) > 0)
		c.checkNodeCapacity(node, changes[node])
	}
	c.checkRunsWithinAllocations()
}

// roomChangesOf returns a run's booking and its release. It returns nothing for a rank that has no role, or a run that took no time.
func (x *index) roomChangesOf(attempt *attemptHistory, run *history.Run) []roomChange {
	from, to := run.Start, x.endOf(run)
	if attempt.placed != nil && attempt.placed.StoredAt.Before(from) {
		from = attempt.placed.StoredAt
	}
	role := attempt.gang.spec.Role(run.Rank)
	if role == nil || !to.After(from) {
		return nil
	}
	return []roomChange{
		{at: from, sign: books, run: run, requests: role.Requests},
		{at: to, sign: releases, run: run, requests: role.Requests},
	}
}

// checkNodeCapacity replays a node's changes in the order of their times. At the same instant, releases come before bookings.
func (c *checker) checkNodeCapacity(node *history.Node, changes []roomChange) {
	slices.SortStableFunc(changes, func(a, b roomChange) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.sign, b.sign)) })
	booked := history.Resources{}
	holders := map[*history.Run]bool{}
	for _, change := range changes {
		for name, amount := range change.requests {
			booked[name] += change.sign * amount
		}
		if change.sign == releases {
			delete(holders, change.run)
			continue
		}
		c.checkBooking(node, change, booked, holders)
		holders[change.run] = true
	}
}

// checkBooking checks a node just after a booking. booked includes that booking, and otherHolders does not.
func (c *checker) checkBooking(node *history.Node, booking roomChange, booked history.Resources, otherHolders map[*history.Run]bool) {
	var exceeded []string
	full := false
	for name := range booking.requests {
		switch {
		case booked[name] > node.Capacity[name]:
			exceeded = append(exceeded, name)
		case booked[name] == node.Capacity[name]:
			full = true
		}
	}
	c.count("bookings")
	c.countIf("bookings that filled a node", full)
	if len(exceeded) == 0 {
		return
	}

	var others []string
	for run := range otherHolders {
		others = append(others, fmt.Sprintf("%s attempt %d rank %d", run.Gang, run.Attempt, run.Rank))
	}
	slices.Sort(others)
	resource := slices.Max(exceeded) // Any would do, but the report must not depend on a map's order.
	c.violation(booking.run.Gang, "with rank %d of attempt %d at %s, %s/%s held %g %s of %g; also there: %q",
		booking.run.Rank, booking.run.Attempt, booking.at, node.Cluster, node.Name,
		float64(booked[resource])/1000, resource, float64(node.Capacity[resource])/1000, others)
}
