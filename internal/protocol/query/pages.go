package query

import (
	"encoding/json"
	"maps"
	"slices"
)

// PageBytes leaves room in a 1 MiB reply for the item that passes it, and for base64.
const PageBytes = 512 << 10

// PageRequest asks for the items after a page's Next, or for the first.
type PageRequest struct {
	After string `json:"after,omitempty"`
	// Limit is the most items wanted. A page may have fewer, and still not be the last.
	Limit int `json:"limit,omitempty"`
}

// Page is as many items as fit in a reply. Next is empty on the last.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
	// Total counts the items of all pages.
	Total int `json:"total"`
}

// Pager fills a page.
type Pager[T any] struct {
	Page         Page[T]
	limit, bytes int
	last         string
}

// NewPager begins an empty page.
func NewPager[T any](request PageRequest) *Pager[T] {
	return &Pager[T]{Page: Page[T]{Items: []T{}}, limit: request.Limit}
}

// Offer must be given the items of all pages, in order. It makes only those that
// follow the request's After, and that there is room for.
func (p *Pager[T]) Offer(key string, follows bool, item func() T) {
	p.Page.Total++
	switch {
	case !follows:
	case p.bytes > PageBytes || p.limit > 0 && len(p.Page.Items) == p.limit:
		p.Page.Next = p.last
	default:
		made := item()
		encoded, _ := json.Marshal(made) // the reply's own encoding reports any error
		p.Page.Items, p.last, p.bytes = append(p.Page.Items, made), key, p.bytes+len(encoded)
	}
}

// PageOf pages items in the order of their keys.
func PageOf[T any](items map[string]T, request PageRequest) Page[T] {
	pager := NewPager[T](request)
	for _, key := range slices.Sorted(maps.Keys(items)) {
		pager.Offer(key, key > request.After, func() T { return items[key] })
	}
	return pager.Page
}
