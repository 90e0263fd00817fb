package advise

import (
	"encoding/json"
	"fmt"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

var errStalePage = query.Errorf(query.ErrInvalid, "that page is of a report that is no longer kept; ask again from the first page")

// cursor is a position in one report. The order of the items changes from one report
// to the next, so pages that came from different reports would repeat or skip items.
type cursor struct {
	reportID string
	// items and gpus count the entries of the two lists that earlier pages had.
	items, gpus int
}

const cursorFormat = "%d-%d-%s"

func (c cursor) String() string { return fmt.Sprintf(cursorFormat, c.items, c.gpus, c.reportID) }

func parseCursor(text string) (cursor, error) {
	var c cursor
	_, err := fmt.Sscanf(text, cursorFormat, &c.items, &c.gpus, &c.reportID)
	return c, err
}

func (c cursor) isWithin(report query.Advice) bool {
	return c.items >= 0 && c.items <= len(report.Items) && c.gpus >= 0 && c.gpus <= len(report.IdleGPUs)
}

// reportKey includes the queue, so that a tenant cannot page through another tenant's report.
type reportKey struct{ queue, reportID string }

// firstPage returns the first page of a report, and keeps the report if it has more pages.
func (a *advisor) firstPage(queue string, report query.Advice, limit int) query.Advice {
	start := cursor{reportID: ulid.Make().String()}
	page := pageAt(report, start, limit)
	if page.Next != "" {
		a.pagedReports.Add(reportKey{queue: queue, reportID: start.reportID}, report)
	}
	return page
}

// laterPage returns the page at a cursor that an earlier page gave.
func (a *advisor) laterPage(queue, after string, limit int) (query.Advice, error) {
	start, err := parseCursor(after)
	if err != nil {
		return query.Advice{}, errStalePage
	}
	kept, _ := a.pagedReports.Get(reportKey{queue: queue, reportID: start.reportID})
	report, ok := kept.(query.Advice)
	if !ok || !start.isWithin(report) {
		return query.Advice{}, errStalePage
	}
	return pageAt(report, start, limit), nil
}

// pageAt returns the page that begins at a cursor. The idle GPUs fill the page first. The limit applies to each of the two lists.
func pageAt(report query.Advice, start cursor, limit int) query.Advice {
	gpus, gpuBytes := takeWithin(report.IdleGPUs[start.gpus:], limit, query.PageBytes)
	items, _ := takeWithin(report.Items[start.items:], limit, query.PageBytes-gpuBytes)
	page := report
	page.IdleGPUs = gpus
	page.Items = items
	next := cursor{reportID: start.reportID, items: start.items + len(items), gpus: start.gpus + len(gpus)}
	if next.items < len(report.Items) || next.gpus < len(report.IdleGPUs) {
		page.Next = next.String()
	}
	return page
}

// takeWithin returns the first entries of a list, and their size in JSON. It stops after limit entries
// if limit is positive, and after the entry with which the size reaches maxBytes.
func takeWithin[T any](list []T, limit, maxBytes int) (taken []T, bytes int) {
	if limit > 0 {
		list = list[:min(limit, len(list))]
	}
	for i, entry := range list {
		if bytes >= maxBytes {
			return list[:i], bytes
		}
		encoded, _ := json.Marshal(entry) // encoding the reply reports any error
		bytes += len(encoded)
	}
	return list, bytes
}
