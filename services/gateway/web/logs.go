package web

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

type logsInput struct {
	Named
	Attempt int    `query:"attempt" minimum:"1" doc:"The default is the cursor's, or else the latest that was placed."`
	Rank    int    `query:"rank" minimum:"-1" default:"-1" doc:"Only this member. -1 means all, or the one whose job id was given."`
	Cursor  string `query:"cursor" doc:"The cursor of the page before."`
}

type logPage struct {
	Attempt int        `json:"attempt"`
	Chunks  []logChunk `json:"chunks" nullable:"false" doc:"With none, all that is written so far is read."`
	Cursor  string     `json:"cursor"`
	Ended   bool       `json:"ended" doc:"The attempt had ended before this page was read. More pages may follow."`
	Last    bool       `json:"last" doc:"No other attempt follows."`
}

type logChunk struct {
	Rank int    `json:"rank"`
	Text string `json:"text"`
}

func (s *Server) logsRoute() {
	route(s, operation(http.MethodGet, "/gangs/{id}/logs", "getLogs", "Read what a gang's members wrote", http.StatusNotFound), s.logs)
}

func (s *Server) logs(ctx context.Context, in *logsInput) (logPage, error) {
	g, err := s.find(ctx, in.Named)
	if err != nil {
		return logPage{}, err
	}
	at := cursor{attempt: cmp.Or(in.Attempt, latestPlaced(g)), offsets: map[int]int64{}}
	if in.Cursor != "" {
		at, err = parseCursor(in.Cursor, g)
		if err != nil {
			return logPage{}, invalid("the cursor is not one that this gang's logs gave; leave it out to begin again")
		} else if in.Attempt != 0 && in.Attempt != at.attempt {
			return logPage{}, invalid("the cursor is for attempt %d; leave it out to begin attempt %d", at.attempt, in.Attempt)
		}
	}
	request := query.LogsRequest{ID: g.ID, Attempt: at.attempt, LogCursor: query.LogCursor{Offsets: at.offsets}}
	if _, member, ok := ids.Parse(in.ID); in.Rank >= 0 {
		request.Rank = &in.Rank
	} else if ok && member >= 0 {
		request.Rank = &member
	}
	read, err := ask(ctx, s, query.Logs, g.Queue, request)
	if err != nil {
		return logPage{}, err
	}
	p := logPage{Attempt: at.attempt, Chunks: []logChunk{}, Ended: read.Ended, Last: read.Last}
	for _, chunk := range read.Chunks {
		// Half a character is left for the next page, unless it is how the log ends.
		data := wholeRunes(chunk.Data)
		if len(data) == 0 && read.Ended {
			data = chunk.Data
		}
		if len(data) > 0 {
			at.offsets[chunk.Rank] += int64(len(data)) + chunk.Skip
			p.Chunks = append(p.Chunks, logChunk{chunk.Rank, strings.ToValidUTF8(string(data), "\ufffd")})
		}
	}
	p.Cursor = at.encode(g)
	return p, nil
}

func latestPlaced(g query.Gang) int {
	if g.State == events.StateQueued && g.Attempt > 1 {
		return g.Attempt - 1
	}
	return g.Attempt
}

// wholeRunes cuts off a character of which only the start is there.
func wholeRunes(data []byte) []byte {
	for i := max(len(data)-utf8.UTFMax+1, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}
