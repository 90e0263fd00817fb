package placement

import (
	"slices"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// A gang with a choice starts with only its minimum, and its other Pods and groups follow as joiners and siblings.
// If each took the tightest place for itself, it could shut the later ones out: the minimum might fill a small rack that
// all must share. So they are placed together first, and each then keeps off the room of those that are still to come.
// That room is not booked, and any other gang may take it.

// maxFollowers bounds those that are remembered, since placing each costs a pass over the others.
const maxFollowers = 256

// follower is the room that was found for one Pod that is to follow.
type follower struct {
	fit.Member
	podGroup string
}

// placeWithRoomForFollowers returns nil if the entry has none to leave room for, or cannot. It leaves room for its own
// followers and for those of its siblings if it can, or else for theirs alone, or else for its own alone.
func (s *state) placeWithRoomForFollowers(g *entry, want fit.Counts, avoid []*fit.Node) (members []fit.Member) {
	present, ofSiblings := s.holders.present, s.followersOfSiblings(g)
	if len(ofSiblings) > 0 {
		present.Try(func() {
			present.Book(ofSiblings)
			members = g.placeWithOwnFollowers(present, avoid)
			if members == nil {
				members = present.PlaceAvoiding(g.request, want, avoid)
			}
		})
	}
	if members == nil {
		members = g.placeWithOwnFollowers(present, avoid)
	}
	return members
}

// followersOfSiblings lists the room that was found for what else is to follow the gangs that an entry will run with.
func (s *state) followersOfSiblings(g *entry) (members []fit.Member) {
	for _, holder := range s.holders.composites.runningWith(g) {
		for _, f := range holder.followersBesides(g) {
			members = append(members, f.Member)
		}
	}
	return members
}

// placeWithOwnFollowers places the entry's fullest selection, and keeps the followers. It returns nil, and keeps none, if it cannot.
func (g *entry) placeWithOwnFollowers(capacity *fit.Capacity, avoid []*fit.Node) (members []fit.Member) {
	if g.choice == nil {
		return nil
	}
	var all []fit.Member
	if fullest := g.choice.fullest; fullest != nil && g.choice.selectedAt.request == g.request {
		all = capacity.PlaceAvoiding(fullest, fullest.Min(), avoid)
	}
	members, g.followers = g.splitOffFollowers(all)
	return members
}

// splitOffFollowers divides a placement of the fullest selection into the entry's own members, and the rest.
func (g *entry) splitOffFollowers(all []fit.Member) (members []fit.Member, followers []follower) {
	left := model.CountsOf(g.roles)
	for _, m := range all {
		if left[m.Role] == 0 {
			followers = append(followers, follower{m, g.roles[m.Role].PodGroup})
			continue
		}
		left[m.Role]--
		m.Rank = int32(len(members))
		m.Shape = g.request.ShapeOf(int(m.Role))
		members = append(members, m)
	}
	return members, followers[:min(len(followers), maxFollowers)]
}

// followersBesides lists a holder's followers, without those that another entry stands for.
func (g *entry) followersBesides(other *entry) []follower {
	followers := slices.Clone(g.followers)
	if other.joining == nil {
		return slices.DeleteFunc(followers, func(f follower) bool {
			return slices.ContainsFunc(other.roles, func(role model.Role) bool { return role.PodGroup == f.podGroup })
		})
	}
	i := slices.IndexFunc(followers, func(f follower) bool { return int(f.Role) == other.joining.Role })
	if other.wholeGang() != g || i < 0 {
		return followers
	}
	return slices.Delete(followers, i, i+1)
}

// forgetFollower is for an entry that is about to be given room.
func (s *state) forgetFollower(g *entry) {
	for _, holder := range s.holders.composites.runningWith(g) {
		if len(holder.followers) > 0 {
			holder.followers = holder.followersBesides(g)
		}
	}
}
