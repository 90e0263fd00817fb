package query

import (
	"encoding/json"
	"maps"
	"slices"
)

// PageBytes is the size at which a page is closed. It is half of NATS's 1 MiB message, which leaves
// room for the last item, which may go over, and for base64.
const PageBytes = 512 << 10

// PageRequest asks for one page of a list.
type PageRequest struct {
	// After is the Next of the previous page, or empty for the first page.
	After string `json:"after,omitempty"`
	// Limit is the most items wanted. A page may have fewer, and still not be the last.
	Limit int `json:"limit,omitempty"`
}

// Page is as many items as fit in a reply.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is the cursor of the following page, and is empty on the last page.
	Next string `json:"next,omitempty"`
	// Total counts the items of all pages.
	Total int `json:"total"`
}

// Pager fills a page.
type Pager[T any] struct {
	Page Page[T]

	limit int
	// bytes is the size of the page's items in JSON, and lastKey is the key of its last item.
	bytes   int
	lastKey string
}

// NewPager begins an empty page.
func NewPager[T any](request PageRequest) *Pager[T] {
	return &Pager[T]{Page: Page[T]{Items: []T{}}, limit: request.Limit}
}

// Offer counts an item, and adds it to the page if it comes after the request's cursor and the page is not full.
// The caller must offer the items of all pages, in order. Offer calls build only for the items that it adds.
func (p *Pager[T]) Offer(key string, afterCursor bool, build func() T) {
	p.Page.Total++
	if !afterCursor {
		return
	}
	if p.isFull() {
		p.Page.Next = p.lastKey
		return
	}
	item := build()
	encoded, _ := json.Marshal(item) // an error shows again when the whole reply is encoded
	p.Page.Items = append(p.Page.Items, item)
	p.bytes += len(encoded)
	p.lastKey = key
}

func (p *Pager[T]) isFull() bool {
	atLimit := p.limit > 0 && len(p.Page.Items) == p.limit
	return atLimit || p.bytes > PageBytes
}

// PageOf returns the requested page of items, in the order of their keys.
func PageOf[T any](items map[string]T, request PageRequest) Page[T] {
	pager := NewPager[T](request)
	for _, key := range slices.Sorted(maps.Keys(items)) {
		pager.Offer(key, key > request.After, func() T { return items[key] })
	}
	return pager.Page
}
