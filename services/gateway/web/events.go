package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	eventsPath = "/events"
	// maxStreams is for each process. Each stream takes one of NATS's consumers.
	maxStreams = 128
	// natsWait is for one call to JetStream.
	natsWait = 5 * time.Second
)

type eventsInput struct {
	InQueue
	Gang        string        `query:"gang" maxLength:"1024" doc:"Only this gang, by id or, with queue, by name: from its first event to its final one."`
	Kinds       []events.Kind `query:"kind" maxItems:"64" doc:"Only these kinds, such as succeeded,failed."`
	Replay      bool          `query:"replay" doc:"Begin with the oldest event that is kept, not with the next new one."`
	LastEventID string        `header:"Last-Event-ID" doc:"Go on after this id."`
}

func (s *Server) eventsRoute() {
	op := operation(http.MethodGet, eventsPath, "watchEvents", "Follow events", http.StatusNotFound, http.StatusGone)
	op.Responses["200"] = response[string](s, "text/event-stream", "Server-sent events. Each one's data is a CloudEvent in JSON.")
	op.Responses["204"] = &huma.Response{Description: "The gang's final event has been sent, so there is no need to connect again."}
	huma.Register(s.api, op, s.events)
}

func (s *Server) events(ctx context.Context, in *eventsInput) (*huma.StreamResponse, error) {
	f, err := s.newFeed(ctx, in)
	if err != nil {
		return nil, err
	} else if f.ended {
		return &huma.StreamResponse{Body: func(ctx huma.Context) { ctx.SetStatus(http.StatusNoContent) }}, nil
	}
	select {
	case s.streams <- struct{}{}:
	default:
		return nil, unavailable("this server has its limit of %d open event streams; close one, or try again later", cap(s.streams))
	}
	if err := f.open(ctx); err != nil {
		<-s.streams
		return nil, unreadable(err)
	}
	return &huma.StreamResponse{Body: func(h huma.Context) {
		defer func() { <-s.streams }()
		defer f.close(ctx)
		r, w := humago.Unwrap(h)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
		if r.Method == http.MethodHead {
			return
		}
		if err := f.run(ctx, sender{w, s.writeWait}); err != nil && ctx.Err() == nil {
			s.log.Debug("ended an event stream", "error", err)
		}
	}}, nil
}

func unreadable(err error) error { return unavailable("the events cannot be read: %v", err) }

// newFeed fixes which events a request is for, and where they begin.
func (s *Server) newFeed(ctx context.Context, in *eventsInput) (*feed, error) {
	after, err := in.check()
	if err != nil {
		return nil, err
	}
	if err := s.checkNATS(); err != nil {
		return nil, err
	}
	var g query.Gang
	if in.Gang != "" {
		g, err = s.find(ctx, Named{in.Gang, in.Queue})
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, natsWait)
	defer cancel()
	f := &feed{queue: in.Queue, gang: g.ID, kinds: in.Kinds, keepAlive: s.keepAlive}
	f.stream, err = s.js.Stream(ctx, events.Stream)
	if err != nil {
		return nil, unreadable(err)
	}
	kept := f.stream.CachedInfo().State
	dropped := max(kept.FirstSeq, 1) - 1
	switch {
	case in.LastEventID != "":
		f.position = after
	case in.Replay || in.Gang != "":
		f.position = dropped
	default:
		f.position = kept.LastSeq
	}
	var final uint64
	if g.State.Final() {
		final, err = finalEvent(ctx, f.stream, g)
		if err != nil {
			return nil, unreadable(err)
		}
	}
	switch {
	case f.position > kept.LastSeq:
		return nil, huma.Error410Gone(fmt.Sprintf("no event has the id %d yet, so it is another installation's or from before a restore; leave Last-Event-ID out", after))
	case final != 0 && final <= f.position:
		f.ended = true
	case f.position < dropped:
		return nil, huma.Error410Gone(fmt.Sprintf("the events after id %d are no longer all kept; the oldest is %d, so leave Last-Event-ID out", after, kept.FirstSeq))
	// A gang's end is recorded before its event is stored, so only its age says that the event is gone.
	case final == 0 && g.FinishedAt != nil && dropped > 0 && (kept.Msgs == 0 || g.FinishedAt.Before(kept.FirstTime)):
		return nil, huma.Error410Gone("the gang has " + string(g.State) + ", and its events are no longer kept")
	}
	return f, nil
}

// check returns Last-Event-ID as a sequence.
func (in *eventsInput) check() (after uint64, err error) {
	if i := slices.IndexFunc(in.Kinds, func(k events.Kind) bool { return !k.Known() }); i >= 0 {
		return 0, invalid("%.100q is not a kind of event; give the last word of a type, such as succeeded", in.Kinds[i])
	}
	if in.LastEventID != "" {
		after, err = strconv.ParseUint(in.LastEventID, 10, 64)
		if err != nil {
			return 0, invalid("Last-Event-ID is not a number; give the last id that the stream sent")
		}
	}
	return after, checkQueue(in.Queue)
}

// finalEvent is its sequence, or 0 if it is not in the stream. A final state and its event have one name.
func finalEvent(ctx context.Context, stream jetstream.Stream, g query.Gang) (uint64, error) {
	msg, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(events.Subject(g.Queue, g.ID, events.Kind(g.State))))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return msg.Sequence, nil
}
