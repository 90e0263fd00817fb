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
	GangParams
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

func (s *Server) registerLogs() {
	op := newOperation(http.MethodGet, "/gangs/{id}/logs", "getLogs", "Read what a gang's members wrote", http.StatusNotFound)
	registerJSON(s, op, s.getLogs)
}

func (s *Server) getLogs(ctx context.Context, in *logsInput) (logPage, error) {
	gang, err := s.findGang(ctx, in.GangParams)
	if err != nil {
		return logPage{}, err
	}
	cursor, err := in.startCursor(gang)
	if err != nil {
		return logPage{}, err
	}
	output, err := ask(ctx, s, query.Logs, gang.Queue, query.LogsRequest{
		ID:        gang.ID,
		Attempt:   cursor.attempt,
		LogCursor: query.LogCursor{Rank: in.wantedRank(), Offsets: cursor.offsets},
	})
	if err != nil {
		return logPage{}, err
	}

	page := logPage{Attempt: cursor.attempt, Chunks: []logChunk{}, Ended: output.Ended, Last: output.Last}
	for _, chunk := range output.Chunks {
		// An incomplete character is left for the next page, unless the log ends with it.
		data := trimIncompleteRune(chunk.Data)
		if len(data) == 0 && output.Ended {
			data = chunk.Data
		}
		if len(data) == 0 {
			continue
		}
		cursor.offsets[chunk.Rank] += int64(len(data)) + chunk.Skip
		page.Chunks = append(page.Chunks, logChunk{Rank: chunk.Rank, Text: strings.ToValidUTF8(string(data), "\ufffd")})
	}
	page.Cursor = cursor.encode(gang.ID)
	return page, nil
}

// startCursor returns the request's cursor, or a cursor at the beginning of an attempt if the request has none.
func (in *logsInput) startCursor(gang query.Gang) (logCursor, error) {
	if in.Cursor == "" {
		return logCursor{attempt: cmp.Or(in.Attempt, latestPlacedAttempt(gang)), offsets: map[int]int64{}}, nil
	}
	cursor, err := decodeLogCursor(in.Cursor, gang.ID)
	if err != nil {
		return logCursor{}, invalid("the cursor is not one that this gang's logs gave; leave it out to begin again")
	}
	if in.Attempt != 0 && in.Attempt != cursor.attempt {
		return logCursor{}, invalid("the cursor is for attempt %d; leave it out to begin attempt %d", cursor.attempt, in.Attempt)
	}
	return cursor, nil
}

// wantedRank returns the rank in the parameter, or else the rank in the job id. It is nil for every member.
func (in *logsInput) wantedRank() *int {
	if in.Rank >= 0 {
		return &in.Rank
	}
	if _, rank, ok := ids.Parse(in.ID); ok && rank >= 0 {
		return &rank
	}
	return nil
}

// latestPlacedAttempt leaves out the present attempt of a gang that is queued again, since that has no output yet.
func latestPlacedAttempt(gang query.Gang) int {
	if gang.State == events.StateQueued && gang.Attempt > 1 {
		return gang.Attempt - 1
	}
	return gang.Attempt
}

// trimIncompleteRune removes the first bytes of a UTF-8 character from the end of data.
func trimIncompleteRune(data []byte) []byte {
	for i := max(len(data)-utf8.UTFMax+1, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}
