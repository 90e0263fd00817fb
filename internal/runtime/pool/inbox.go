package pool

import "sync"

// Inbox collects changes for an owner that reads them later, in a goroutine of its own. It is safe for concurrent use.
type Inbox struct {
	mu      sync.Mutex
	changes Changes
	ready   chan struct{}
}

// NewInbox returns an empty inbox.
func NewInbox() *Inbox { return &Inbox{ready: make(chan struct{}, 1)} }

// Put merges changes into those that have not yet been taken, and wakes the reader. It never waits for the reader.
func (i *Inbox) Put(changes Changes) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.changes.Add(changes)
	i.Wake()
}

// Wake wakes the reader even if nothing has changed.
func (i *Inbox) Wake() {
	select {
	case i.ready <- struct{}{}:
	default:
	}
}

// Ready has a value if Put or Wake has been called since the reader last received one.
func (i *Inbox) Ready() <-chan struct{} { return i.ready }

// Take returns the changes, and leaves the inbox empty.
func (i *Inbox) Take() Changes {
	i.mu.Lock()
	defer i.mu.Unlock()
	changes := i.changes
	i.changes = Changes{}
	return changes
}
