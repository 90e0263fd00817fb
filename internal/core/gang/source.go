package gang

// source is where a gang's members come from. It has every rule in which a submitted gang
// differs from an adopted one, so that the rest of the state machine need not ask which it has.
type source interface {
	// minimum counts the members that the gang cannot start without.
	minimum(r *Record) int
	// queue begins an attempt's wait for room.
	queue(s *step)
	// expireUnplaced acts on the deadline of a gang that holds no room, and is not on hold.
	expireUnplaced(s *step)
	// fillSlots completes the members of a new placement.
	fillSlots(s *step)
	// resetRoles makes the roles describe the next attempt, once the last has ended.
	resetRoles(s *step)
	// timesStartOf reports whether it is a fault if this bound member never starts.
	timesStartOf(r *Record, m *Member) bool
	// enforcesTimeLimit reports whether Muster stops the gang at its time limit.
	enforcesTimeLimit() bool
	// canChangeCluster reports whether another attempt could run on a different cluster.
	canChangeCluster() bool
	// fillsGaps reports whether a lost member is replaced within its attempt.
	fillsGaps() bool
}

func (r *Record) source() source {
	if r.Adopted() {
		return adopted{}
	}
	return submitted{}
}

// FillsGaps reports whether a lost member leaves a gap for a [Joiner] to fill. In any other
// gang, the loss is a failure of the attempt.
func (r *Record) FillsGaps() bool { return r.source().fillsGaps() }
