package web

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	eventsPath      = "/events"
	eventStreamType = "text/event-stream"
	// jetStreamTimeout bounds one call to JetStream.
	jetStreamTimeout = 5 * time.Second
)

type eventsInput struct {
	QueueParam
	Gang string `query:"gang" maxLength:"1024" doc:"Only this gang, by id or, with queue, by name: from its first event to its final one."`

	Kinds       []events.Kind `query:"kind" maxItems:"64" doc:"Only these kinds, such as succeeded,failed."`
	Replay      bool          `query:"replay" doc:"Begin with the oldest event that is kept, not with the next new one."`
	LastEventID string        `header:"Last-Event-ID" doc:"Go on after this id."`
}

func (s *Server) registerEvents() {
	op := newOperation(http.MethodGet, eventsPath, "watchEvents", "Follow events", http.StatusNotFound, http.StatusGone)
	op.Responses["200"] = describeResponse[string](s, eventStreamType, "Server-sent events. Each one's data is a CloudEvent in JSON.")
	op.Responses["204"] = &huma.Response{Description: "The gang's final event has been sent, so there is no need to connect again."}
	huma.Register(s.api, op, s.watchEvents)
}

func (s *Server) watchEvents(ctx context.Context, in *eventsInput) (*huma.StreamResponse, error) {
	f, err := s.newFeed(ctx, in)
	if err != nil {
		return nil, err
	}
	if f.ended {
		return &huma.StreamResponse{Body: func(h huma.Context) { h.SetStatus(http.StatusNoContent) }}, nil
	}
	admitted := s.streamSlots.TryAcquire(1)
	if !admitted {
		return nil, unavailable("this server has its limit of %d open event streams; close one, or try again later", s.limits.maxOpen)
	}
	if err := f.createConsumer(ctx); err != nil {
		s.streamSlots.Release(1)
		return nil, eventsUnavailable(err)
	}
	return &huma.StreamResponse{Body: func(h huma.Context) {
		defer s.streamSlots.Release(1)
		defer f.deleteConsumer(ctx)
		r, w := humago.Unwrap(h)
		s.serveFeed(ctx, f, w, r)
	}}, nil
}

func (s *Server) serveFeed(ctx context.Context, f *feed, w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", eventStreamType)
	w.Header().Set("X-Accel-Buffering", "no") // nginx would otherwise hold events back
	if r.Method == http.MethodHead {
		return
	}
	err := f.run(ctx, sseWriter{response: w, timeout: s.limits.writeTimeout})
	if err != nil && ctx.Err() == nil {
		s.log.Debug("ended an event stream", "error", err)
	}
}

func eventsUnavailable(err error) error { return unavailable("the events cannot be read: %v", err) }

// newFeed works out which events a request asks for, and where in the stream they begin.
// The feed has already ended if the client has had the gang's final event.
func (s *Server) newFeed(ctx context.Context, in *eventsInput) (*feed, error) {
	lastEventID, err := in.validate()
	if err != nil {
		return nil, err
	}
	if err := s.checkConnected(); err != nil {
		return nil, err
	}
	var gang query.Gang
	if in.Gang != "" {
		gang, err = s.findGang(ctx, GangParams{ID: in.Gang, Queue: in.Queue})
		if err != nil {
			return nil, err
		}
	}

	ctx, cancel := context.WithTimeout(ctx, jetStreamTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, events.Stream)
	if err != nil {
		return nil, eventsUnavailable(err)
	}
	stored := stream.CachedInfo().State
	finalSeq, err := finalEventSeq(ctx, stream, gang)
	if err != nil {
		return nil, eventsUnavailable(err)
	}

	position := in.startPosition(lastEventID, stored)
	if position > stored.LastSeq {
		return nil, gone("no event has the id %d yet, so it is another installation's or from before a restore; leave Last-Event-ID out",
			lastEventID)
	}
	if finalSeq != 0 && finalSeq <= position {
		return &feed{ended: true}, nil
	}
	if position < lastDroppedSeq(stored) {
		return nil, gone("the events after id %d are no longer all kept; the oldest is %d, so leave Last-Event-ID out",
			lastEventID, stored.FirstSeq)
	}
	// A gang's end is recorded before its final event is stored, so a missing event may be yet to come.
	// Only the gang's age shows that the event has been dropped.
	if finalSeq == 0 && endedBeforeOldestEvent(gang, stored) {
		return nil, gone("the gang has %s, and its events are no longer kept", gang.State)
	}
	return &feed{
		queue:     in.Queue,
		gangID:    gang.ID,
		kinds:     in.Kinds,
		keepAlive: s.limits.keepAlive,
		stream:    stream,
		position:  position,
	}, nil
}

// validate checks the parameters, and returns Last-Event-ID as a stream sequence, or 0 if there is none.
func (in *eventsInput) validate() (lastEventID uint64, err error) {
	for _, kind := range in.Kinds {
		if !kind.Known() {
			return 0, invalid("%.100q is not a kind of event; give the last word of a type, such as succeeded", kind)
		}
	}
	if in.LastEventID != "" {
		lastEventID, err = strconv.ParseUint(in.LastEventID, 10, 64)
		if err != nil {
			return 0, invalid("Last-Event-ID is not a number; give the last id that the stream sent")
		}
	}
	return lastEventID, checkQueueName(in.Queue)
}

// startPosition returns the stream sequence after which the feed begins.
func (in *eventsInput) startPosition(lastEventID uint64, stored jetstream.StreamState) uint64 {
	switch {
	case in.LastEventID != "":
		return lastEventID
	case in.Replay || in.Gang != "":
		return lastDroppedSeq(stored)
	default:
		return stored.LastSeq
	}
}

// lastDroppedSeq is the sequence just before the oldest event that is kept, or 0 if the stream has dropped none.
func lastDroppedSeq(stored jetstream.StreamState) uint64 { return max(stored.FirstSeq, 1) - 1 }

// endedBeforeOldestEvent reports whether the stream has dropped events, and the gang ended before all that are left.
func endedBeforeOldestEvent(gang query.Gang, stored jetstream.StreamState) bool {
	if gang.FinishedAt == nil || lastDroppedSeq(stored) == 0 {
		return false
	}
	return stored.Msgs == 0 || gang.FinishedAt.Before(stored.FirstTime)
}

// finalEventSeq returns the sequence of the gang's final event. It is 0 if the gang has not ended, or the event is not in the stream.
func finalEventSeq(ctx context.Context, stream jetstream.Stream, gang query.Gang) (uint64, error) {
	if !gang.State.Final() {
		return 0, nil
	}
	subject := events.Subject(gang.Queue, gang.ID, events.Kind(gang.State)) // a final event is named after the final state
	msg, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return msg.Sequence, nil
}
