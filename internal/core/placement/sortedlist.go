package placement

import "slices"

// sortedList keeps entries in order. It has spare space at both ends, so a change moves only the entries on its
// nearer side. Gangs mostly join at the end and leave from the front, and victims move to the front.
type sortedList[T comparable] struct {
	compare func(a, b T) int
	// entries is the list itself, and is buffer[first:]. Only insert and remove may change it.
	entries []T
	buffer  []T
	first   int
}

func (l *sortedList[T]) insert(g T) {
	i := len(l.entries)
	if i > 0 && l.compare(l.entries[i-1], g) > 0 {
		i, _ = slices.BinarySearchFunc(l.entries, g, l.compare)
	}
	towardsFront := i < len(l.entries)/2
	if (towardsFront && l.first == 0) || (!towardsFront && len(l.buffer) == cap(l.buffer)) {
		l.grow()
	}
	if towardsFront {
		l.first--
		copy(l.buffer[l.first:], l.entries[:i])
		l.buffer[l.first+i] = g
	} else {
		l.buffer = slices.Insert(l.buffer, l.first+i, g)
	}
	l.entries = l.buffer[l.first:]
}

// grow moves the entries to the middle of a buffer with about twice their length.
func (l *sortedList[T]) grow() {
	length := len(l.entries)
	l.first = length / 2
	l.buffer = append(make([]T, l.first, 2*length+1), l.entries...)
	l.entries = l.buffer[l.first:]
}

// remove must be given an entry that is in the list, and that still compares as it did when it was inserted.
func (l *sortedList[T]) remove(g T) {
	i := 0
	if l.entries[0] != g {
		i, _ = slices.BinarySearchFunc(l.entries, g, l.compare)
	}
	if i > len(l.entries)/2 {
		l.buffer = slices.Delete(l.buffer, l.first+i, l.first+i+1)
	} else {
		copy(l.entries[1:], l.entries[:i])
		clear(l.entries[:1])
		l.first++
	}
	l.entries = l.buffer[l.first:]
}
