package gangs

import (
	"cmp"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// cachePeriod is how often the cache drops its older half, so a record stays for one or two periods.
// That is enough, because a gang's transitions come in bursts.
const cachePeriod = 2 * time.Second

// recordCache has the records that this process has just read or written. A cached record may be out of date,
// so it is used only where that would be detected, as by a compare-and-set, or would do no harm.
//
// An entry may have only a version and no record. Such an entry keeps older records of its gang out of the cache.
type recordCache struct {
	// reconnects counts the connections to NATS. A server that comes back may have lost writes
	// and may use their revisions again, so the cache is cleared for each new connection.
	reconnects func() uint64

	mu                sync.Mutex
	connection        uint64
	current, previous map[gang.Ref]*storedRecord
	periodBegan       time.Time
	clearedAt         time.Time
}

// get returns nil if the gang's record is not cached.
func (c *recordCache) get(ref gang.Ref) *storedRecord {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
	cached := c.lookUp(ref)
	if cached == nil || !cached.Exists() {
		return nil
	}
	return cached
}

// put caches the result of a read or a write that began at the given time, unless a newer version is cached.
// The result of a slow call may be older than a record that has already left the cache, so only its version is cached.
func (c *recordCache) put(ref gang.Ref, stored storedRecord, began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
	mayBeSuperseded := began.Before(c.clearedAt) || time.Since(began) > cachePeriod/2
	if mayBeSuperseded {
		stored = storedRecord{version: stored.version}
	}
	if cached := c.lookUp(ref); cached == nil || stored.version.After(cached.version) {
		c.current[ref] = &stored
	}
}

// markNotLive drops a gang's cached record, and keeps its version.
func (c *recordCache) markNotLive(ref gang.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
	if cached := c.lookUp(ref); cached != nil {
		c.current[ref] = &storedRecord{version: cached.version}
	}
}

// clear drops every entry, and keeps out the records of calls that are under way.
func (c *recordCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearLocked()
}

// The caller of the following methods must hold the lock.

func (c *recordCache) lookUp(ref gang.Ref) *storedRecord {
	return cmp.Or(c.current[ref], c.previous[ref])
}

func (c *recordCache) expire() {
	connection := c.reconnects()
	age := time.Since(c.periodBegan)
	switch {
	case connection != c.connection:
		c.connection = connection
		c.clearLocked()
	case age > 2*cachePeriod:
		c.beginPeriod(nil)
	case age > cachePeriod:
		c.beginPeriod(c.current)
	}
}

func (c *recordCache) clearLocked() {
	c.beginPeriod(nil)
	c.clearedAt = c.periodBegan
}

func (c *recordCache) beginPeriod(previous map[gang.Ref]*storedRecord) {
	c.previous = previous
	c.current = map[gang.Ref]*storedRecord{}
	c.periodBegan = time.Now()
}
