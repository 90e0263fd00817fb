package fit

import "slices"

// undoLog has what a capacity needs to roll back.
type undoLog struct {
	// depth counts the calls of Try that have not returned.
	depth    int
	bookings []booking
	// indexes and readers are those that have been read since the outermost Try began.
	indexes []*roomIndex
	readers []*logReader
	// sum is the capacity's before the outermost Try. Undoing floating-point additions would not restore it exactly.
	sum []float64
}

// savepoint is a state to which a capacity can roll back, inside Try.
type savepoint struct{ bookings, revision int }

// Try calls hypothesis, and then undoes whatever that booked or released in this capacity, even if it panics.
// The revision is restored too. Calls may nest. The hypothesis must not change the pool.
func (c *Capacity) Try(hypothesis func()) {
	if c.undo.depth == 0 {
		c.undo.sum = append(c.undo.sum[:0], c.sum...)
	}
	c.undo.depth++
	defer c.endTry(c.savepoint())
	hypothesis()
}

func (c *Capacity) endTry(start savepoint) {
	c.rollBack(start)
	c.undo.depth--
	if c.undo.depth > 0 {
		return
	}
	copy(c.sum, c.undo.sum)
	for _, index := range c.undo.indexes {
		index.readInTry = false
	}
	clear(c.undo.indexes)
	c.undo.indexes = c.undo.indexes[:0]
	for _, reader := range c.undo.readers {
		reader.readInTry = false
	}
	clear(c.undo.readers)
	c.undo.readers = c.undo.readers[:0]
}

func (c *Capacity) savepoint() savepoint { return savepoint{len(c.undo.bookings), c.Revision()} }

// rollBack corrects only the indexes that have seen the undone bookings. The others never learn of them.
func (c *Capacity) rollBack(to savepoint) {
	for i := len(c.undo.bookings) - 1; i >= to.bookings; i-- {
		b := c.undo.bookings[i]
		b.count = -b.count
		c.apply(b)
	}
	c.undo.bookings = c.undo.bookings[:to.bookings]

	changed, _ := c.changes.since(to.revision) // the log is not trimmed inside Try
	for _, index := range c.undo.indexes {
		if index.seen > to.revision {
			index.recountNodes(changed[:index.seen-to.revision])
			index.seen = to.revision
		}
	}
	for _, reader := range c.undo.readers {
		if reader.seen > to.revision {
			reader.undone = append(reader.undone, changed[:reader.seen-to.revision]...)
			reader.seen = to.revision
		}
	}
	c.changes.rewind(to.revision)
}

// logReader follows a capacity's log, inside Try too. A revision alone would not do, since Try uses revisions again.
type logReader struct {
	seen int
	// undone has the nodes whose changes were read and then rolled back.
	undone    []int32
	readInTry bool
}

// read lists the nodes that changed since the last call, or returns false if the log does not reach back that far.
// The list is valid until the capacity changes, and the caller may append to it.
func (l *logReader) read(c *Capacity) (nodes []int32, complete bool) {
	nodes, complete = c.changes.since(l.seen)
	if len(l.undone) > 0 {
		nodes = slices.Concat(l.undone, nodes)
	}
	l.skipToEnd(c)
	return slices.Clip(nodes), complete
}

func (l *logReader) skipToEnd(c *Capacity) {
	l.seen, l.undone = c.Revision(), nil
	if c.undo.depth > 0 && !l.readInTry {
		l.readInTry = true
		c.undo.readers = append(c.undo.readers, l)
	}
}
