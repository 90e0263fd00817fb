package fit

// undoLog has what a capacity needs to roll back.
type undoLog struct {
	// depth counts the calls of Try that have not returned.
	depth    int
	bookings []booking
	// indexes are those that have been read since the outermost Try began.
	indexes []*roomIndex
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
	c.changes.rewind(to.revision)
}
