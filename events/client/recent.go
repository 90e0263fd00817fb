package client

// rememberedEvents is how many of the latest event ids a watch always remembers in order to drop repeats.
const rememberedEvents = 1 << 16

// recentIDs remembers at least the last rememberedEvents ids, and at most twice as many.
// The zero value is ready to use.
type recentIDs struct {
	current, previous map[string]bool
}

func (r *recentIDs) contains(id string) bool { return r.current[id] || r.previous[id] }

func (r *recentIDs) add(id string) {
	if r.current == nil || len(r.current) == rememberedEvents {
		r.previous = r.current
		r.current = map[string]bool{}
	}
	r.current[id] = true
}
