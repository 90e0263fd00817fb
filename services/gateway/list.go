package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const maxSearchWords = 16

// listGangs returns a page of the gangs that match the request, in the order of their ids.
func (g gateway) listGangs(ctx context.Context, queue string, request query.ListRequest) (query.Page[query.Gang], error) {
	searchWords := strings.Fields(strings.ToLower(request.Search))
	if len(searchWords) > maxSearchWords {
		return query.Page[query.Gang]{}, query.Errorf(query.ErrInvalid, "a search may have at most %d words", maxSearchWords)
	}
	if request.After != "" && !isGangID(request.After) {
		return query.Page[query.Gang]{}, errBadCursor
	}
	pager := query.NewPager[query.Gang](request.PageRequest)
	err := g.index.withGangs(ctx, func(x *index) {
		entries := slices.All(x.gangs)
		if request.NewestFirst {
			entries = slices.Backward(x.gangs)
		}
		for _, entry := range entries {
			if queueMatches(queue, entry.Queue) && entry.matches(&request, searchWords) {
				pager.Offer(entry.ID, isAfterCursor(entry.ID, &request), func() query.Gang { return entry.Gang })
			}
		}
	})
	return pager.Page, err
}

// isGangID is false for a member's job id, and for an id in lower case.
func isGangID(text string) bool {
	gangID, _, valid := ids.Parse(text)
	return valid && gangID == text
}

// isAfterCursor reports whether a gang comes after the request's cursor, in the order that the request asks for.
func isAfterCursor(id string, request *query.ListRequest) bool {
	switch {
	case request.After == "":
		return true
	case request.NewestFirst:
		return id < request.After
	default:
		return id > request.After
	}
}

// matches reports whether the gang passes the request's filters, and has all the search words, which are in lower case.
func (e *gangEntry) matches(request *query.ListRequest, searchWords []string) bool {
	if len(request.States) > 0 && !slices.Contains(request.States, e.State) {
		return false
	}
	if request.JobSet != "" && !slices.Contains(e.jobSets, request.JobSet) {
		return false
	}
	if request.Pool != "" && request.Pool != e.Pool {
		return false
	}
	for _, word := range searchWords {
		if !strings.Contains(e.searchText, word) {
			return false
		}
	}
	return true
}
