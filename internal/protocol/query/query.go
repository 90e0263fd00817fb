// Package query is the questions that clients put to the gateway, and that the
// gateway passes on to an owner: their subjects, their types, and both ends of
// the exchange.
package query

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/wire"
)

// AllQueues stands in the subject of a question about every queue. No queue
// can have this name, so NATS permissions can keep it from tenants.
const AllQueues = "_all"

// Question is a request of one type with a reply of another. Its subject has a
// * for the queue, pool or cluster that it is about.
type Question[Request, Reply any] struct{ prefix, name string }

const gateway = wire.Prefix

// The gateway's questions, by queue.
var (
	Get    = Question[GangRequest, Gang]{gateway, "get"}
	Why    = Question[GangRequest, Explanation]{gateway, "why"}
	Logs   = Question[LogsRequest, LogPage]{gateway, "logs"}
	List   = Question[ListRequest, Page[Gang]]{gateway, "list"}
	Nodes  = Question[NodesRequest, Page[Node]]{gateway, "nodes"}
	Queues = Question[PageRequest, Page[Queue]]{gateway, "queues"}
	Pools  = Question[PageRequest, Page[Pool]]{gateway, "pools"}
	Advise = Question[AdviceRequest, Advice]{gateway, "advise"}
	Rules  = Question[struct{}, config.Rules]{gateway, "rules"}

	Events   = Question[wire.Request, wire.Page]{gateway, wire.Events}
	Position = Question[wire.PositionRequest, uint64]{gateway, wire.Position}
)

// The owners' questions, which only services ask.
var (
	PoolWhy      = Question[string, gang.Wait]{"muster.owner.pool.", "why"}
	ClusterLogs  = Question[ClusterLogsRequest, []LogChunk]{"muster.owner.cluster.", "logs"}
	PoolStatus   = Question[struct{}, model.PoolStatus]{"muster.owner.pool.", "standing"}
	ClusterUsage = Question[UsageRequest, Page[advice.Usage]]{"muster.owner.cluster.", "usage"}
	// Advisor is about a queue.
	Advisor = Question[AdvisorRequest, Advice]{"muster.owner.advice.", "report"}
)

// These kinds of error reach the asker as they left the answerer.
var (
	// ErrUnavailable means that the service which could answer is not running.
	ErrUnavailable = errors.New("no answer")
	ErrNotFound    = errors.New("no such gang")
	ErrInvalid     = errors.New("a bad question")
)

// Errorf makes an error of one of those kinds, with only its own text.
func Errorf(kind error, format string, args ...any) error {
	return marked{kind, fmt.Sprintf(format, args...)}
}

type marked struct {
	kind error
	text string
}

func (m marked) Error() string { return m.text }
func (m marked) Unwrap() error { return m.kind }

// Subject is where the question about a queue, pool or cluster goes.
func (q Question[Request, Reply]) Subject(about string) string {
	return q.prefix + cmp.Or(about, AllQueues) + "." + q.name
}

// Ask puts the question. If nobody is there to answer it keeps asking for as
// long as patience, since a service may be restarting.
func (q Question[Request, Reply]) Ask(ctx context.Context, nc *nats.Conn, about string, request Request, patience time.Duration) (Reply, error) {
	var r wire.Reply[Reply]
	body, err := json.Marshal(request)
	if err != nil {
		return r.Data, err
	}
	msg, err := wire.Ask(ctx, nc, q.Subject(about), body)
	for giveUp := time.Now().Add(patience); errors.Is(err, nats.ErrNoResponders) && time.Now().Before(giveUp); {
		time.Sleep(20 * time.Millisecond)
		msg, err = wire.Ask(ctx, nc, q.Subject(about), body)
	}
	if errors.Is(err, nats.ErrPermissionViolation) {
		return r.Data, err
	} else if err != nil {
		return r.Data, fmt.Errorf("%w on %s: %w", ErrUnavailable, q.Subject(about), err)
	}
	switch err := json.Unmarshal(msg.Data, &r); {
	case err != nil:
		return r.Data, err
	case r.Unavailable:
		return r.Data, marked{ErrUnavailable, r.Error}
	case r.NotFound:
		return r.Data, marked{ErrNotFound, r.Error}
	case r.Invalid:
		return r.Data, marked{ErrInvalid, r.Error}
	case r.Error != "":
		return r.Data, errors.New(r.Error)
	}
	return r.Data, nil
}

// Answer decodes a request, calls answer, and encodes what it returns.
func (Question[Request, Reply]) Answer(body []byte, answer func(Request) (Reply, error)) []byte {
	var request Request
	var r wire.Reply[Reply]
	var err error
	if len(body) > 0 {
		err = json.Unmarshal(body, &request)
	}
	if err == nil {
		r.Data, err = answer(request)
	}
	if err == nil {
		body, err = json.Marshal(r)
		if err == nil {
			return body
		}
	}
	body, _ = json.Marshal(wire.Reply[struct{}]{ // text always encodes
		Error: err.Error(), Unavailable: errors.Is(err, ErrUnavailable), NotFound: errors.Is(err, ErrNotFound), Invalid: errors.Is(err, ErrInvalid),
	})
	return body
}
