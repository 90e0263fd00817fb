package fit

import (
	"iter"
	"math/bits"
)

// bitmap is a set of node indexes.
type bitmap []uint64

const wordSize = 64

func (b bitmap) word(i int) uint64 {
	if i < len(b) {
		return b[i]
	}
	return 0
}

func (b bitmap) has(node int32) bool { return b.word(int(node/wordSize))&(1<<(node%wordSize)) != 0 }

func (b *bitmap) set(node int32, present bool) {
	*b = extend(*b, int(node/wordSize)+1)
	if present {
		(*b)[node/wordSize] |= 1 << (node % wordSize)
	} else {
		(*b)[node/wordSize] &^= 1 << (node % wordSize)
	}
}

// trimmed leaves out the empty words at the end, so that equal sets are equal slices.
func (b bitmap) trimmed() bitmap {
	for len(b) > 0 && b[len(b)-1] == 0 {
		b = b[:len(b)-1]
	}
	return b
}

func (b bitmap) count() int { return b.countDifferences(nil) }

func (b bitmap) countDifferences(other bitmap) (count int) {
	for i := range max(len(b), len(other)) {
		count += bits.OnesCount64(b.word(i) ^ other.word(i))
	}
	return count
}

// differences yields the nodes that are in only one of two sets.
func (b bitmap) differences(other bitmap) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i := range max(len(b), len(other)) {
			for word := b.word(i) ^ other.word(i); word != 0; word &= word - 1 {
				if !yield(int32(i*wordSize + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func (b bitmap) overlaps(other bitmap) bool {
	for i := min(len(b), len(other)) - 1; i >= 0; i-- {
		if b[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

func (b bitmap) and(other bitmap) bitmap {
	common := make(bitmap, min(len(b), len(other)))
	for i := range common {
		common[i] = b[i] & other[i]
	}
	return common
}

func union(sets []bitmap) (all bitmap) {
	for _, b := range sets {
		all = extend(all, len(b))
		for i, word := range b {
			all[i] |= word
		}
	}
	return all
}
