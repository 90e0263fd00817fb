package web_test

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type logPage struct {
	Chunks []struct {
		Rank int
		Text string
	}
	Cursor string
}

// newLogsFixture stubs the gateway. Every gang is queued for its third attempt, and its logs come from a function.
func newLogsFixture(t *testing.T, logs func(query.LogsRequest) query.LogPage) (s *fixture, id string) {
	s = newFixture(t)
	id = "01ARZ3NDEKTSV4RRFFQ69G0000"
	stubAnswer(s, query.Get, func(r query.GangRequest) (query.Gang, error) {
		id, _, _ := ids.Parse(r.ID)
		return query.Gang{ID: id, Queue: "q", State: events.StateQueued, Attempt: 3}, nil
	})
	stubAnswer(s, query.Logs, func(r query.LogsRequest) (query.LogPage, error) { return logs(r), nil })
	return s, id
}

func TestLogsKeepCharactersWhole(t *testing.T) {
	const text = "aé世🙂\xffz世🙂\xe4\xb8"
	var written atomic.Int64
	s, id := newLogsFixture(t, func(r query.LogsRequest) query.LogPage {
		assert.Equal(t, []int{2, 1}, []int{r.Attempt, *r.Rank}, "the latest attempt that was placed, and the job id's rank")
		page := query.LogPage{Ended: int(written.Load()) == len(text)}
		if data := text[r.Offsets[1]:written.Load()]; data != "" {
			page.Chunks = []query.LogChunk{{Rank: 1, Data: []byte(data)}}
		}
		return page
	})
	var got strings.Builder
	var page logPage
	for n := range len(text) + 2 {
		written.Store(int64(min(n, len(text))))
		page = getJSON[logPage](s, "/gangs/"+ids.Job(id, 1)+"/logs?cursor="+page.Cursor)
		for _, chunk := range page.Chunks {
			got.WriteString(chunk.Text)
		}
	}
	assert.Equal(t, "aé世🙂\ufffdz世🙂\ufffd", got.String())
	assert.Empty(t, page.Chunks)

	s.get("/gangs/"+id+"/logs?attempt=1&cursor="+page.Cursor).isProblem(http.StatusUnprocessableEntity, "is for attempt 2")
	s.get("/gangs/"+id+"/logs?cursor="+page.Cursor[:len(page.Cursor)-3]).isProblem(http.StatusUnprocessableEntity, "cursor")
	s.get("/gangs/01BRZ3NDEKTSV4RRFFQ69G0000/logs?cursor="+page.Cursor).isProblem(http.StatusUnprocessableEntity, "cursor")
}

func TestTheCursorOfTenThousandMembers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	want := map[int]int64{}
	var first query.LogPage
	for rank := range 10_000 {
		want[rank] = 1 + random.Int64N(50)
		first.Chunks = append(first.Chunks, query.LogChunk{Rank: rank, Data: []byte(strings.Repeat("x", int(want[rank])))})
	}
	asked := make(chan map[int]int64, 2)
	s, id := newLogsFixture(t, func(r query.LogsRequest) query.LogPage {
		asked <- r.Offsets
		if len(r.Offsets) > 0 {
			return query.LogPage{}
		}
		return first
	})
	cursor := getJSON[logPage](s, "/gangs/"+id+"/logs").Cursor
	assert.Less(t, len(cursor), 12<<10)
	s.startReplica()
	assert.Equal(t, cursor, getJSON[logPage](s, "/gangs/"+id+"/logs?cursor="+cursor).Cursor)
	require.Empty(t, <-asked)
	assert.True(t, maps.Equal(want, <-asked))
}
