// Package client submits gangs to Muster and watches their events, over NATS.
// It publishes only to subjects that carry the queue, and never reads a bucket.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

var (
	// ErrNoMuster means that the NATS server has none of Muster's streams.
	ErrNoMuster = errors.New("no Muster service has run against this NATS server")
	// ErrFull means that a message was not stored, because too many earlier messages are waiting.
	ErrFull = errors.New("too much is already waiting for Muster; nothing was stored, so try again later")
	// ErrNoVerdict means that a submission is stored, and that the context ended before the verdict came.
	ErrNoVerdict = errors.New("the submission is stored")
	// ErrTooLarge means that a job file is larger than [events.MaxFileSize].
	ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB; split it", events.MaxFileSize>>20)
)

// Client is safe for concurrent use.
type Client struct{ js jetstream.JetStream }

// New returns a client that uses the connection. The caller still has to close the connection.
func New(nc *nats.Conn) (*Client, error) {
	js, err := jetstream.New(nc)
	return &Client{js: js}, err
}

// Cancel asks for a gang to end. It returns once the request is stored.
func (c *Client) Cancel(ctx context.Context, queue, gang string) error {
	if err := checkTokens(queue, gang); err != nil {
		return err
	}
	_, _, err := c.publishAcrossReconnects(ctx, &nats.Msg{Subject: events.CancelSubject(queue, gang)}, c.publishWhenRoom)
	return err
}

// Preempt asks for a gang's room to be taken back. It returns once the request is stored.
func (c *Client) Preempt(ctx context.Context, queue, gang string, p events.Preemption) error {
	if err := checkTokens(queue, gang); err != nil {
		return err
	}
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	_, err = c.publishWhenRoom(ctx, &nats.Msg{Subject: events.PreemptSubject(queue, gang), Data: body})
	return err
}

// checkTokens keeps a caller's text from turning a subject into a wildcard or into another subject.
func checkTokens(tokens ...string) error {
	for _, token := range tokens {
		if !events.ValidName(token) {
			return fmt.Errorf("%q is not a valid name; %s", token, events.NameRule)
		}
	}
	return nil
}

// unsubscribe drops the error, which occurs only if the connection is already closed.
func unsubscribe(sub *nats.Subscription) { _ = sub.Unsubscribe() }
