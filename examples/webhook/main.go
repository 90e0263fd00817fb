// Webhook posts each gang that fails to a URL, as JSON.
//
//	NATS_URL=nats://TOKEN@127.0.0.1:4222 WEBHOOK_URL=https://... go run ./examples/webhook
//
// A tenant sets WEBHOOK_QUEUE to its queue, and NATS_NKEY or NATS_CREDS to its file.
//
// NATS keeps the program's position, so gangs that failed while the program was
// stopped are posted too. A failure is posted until the webhook answers 2xx, and
// later failures wait. A failure may arrive twice, with the same event id.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
)

// notice is the body of a post.
type notice struct {
	// Text is the field that chat services show.
	Text  string       `json:"text"`
	Event events.Event `json:"event"`
}

type webhook struct {
	url string
	// timeout is for each try. The pause between tries doubles, up to a minute.
	timeout, firstPause time.Duration
	log                 *slog.Logger
}

func main() {
	// Both URLs are credentials, so they are not flags: any user of the host can read a command line.
	hook := webhook{url: os.Getenv("WEBHOOK_URL"), timeout: 10 * time.Second, firstPause: time.Second, log: slog.Default()}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := hook.run(ctx, os.Getenv("NATS_URL"))
	stop()
	if err != nil {
		hook.log.Error(err.Error())
		os.Exit(1)
	}
}

// run posts failures until ctx ends.
func (w webhook) run(ctx context.Context, server string) error {
	if !isHTTPURL(w.url) {
		return errors.New("set WEBHOOK_URL to an http or https URL")
	}
	identity, err := credential()
	if err != nil {
		return err
	}
	nc, err := nats.Connect(server, nats.MaxReconnects(-1), identity)
	if err != nil {
		return fmt.Errorf("connect to NATS_URL: %w", withoutURL(err))
	}
	defer nc.Close()
	muster, err := client.New(nc)
	if err != nil {
		return err
	}
	failures := client.Filter{Queue: os.Getenv("WEBHOOK_QUEUE"), Kinds: []events.Kind{events.Failed}, Durable: "webhook"}
	err = muster.Watch(ctx, failures, func(e events.Event) error { return w.deliver(ctx, e) })
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "http" || u.Scheme == "https"
}

// credential returns nil if neither variable is set. NATS_URL may then hold a token.
func credential() (option nats.Option, err error) {
	creds, nkey := os.Getenv("NATS_CREDS"), os.Getenv("NATS_NKEY")
	if creds != "" {
		_, err = os.Stat(creds)
		option = nats.UserCredentials(creds)
	} else if nkey != "" {
		option, err = nats.NkeyOptionFromSeed(nkey)
	}
	if err != nil { // The error quotes the path, which may be the secret itself.
		return nil, errors.New("set NATS_CREDS to the path of a credentials file, or NATS_NKEY to that of a user's seed")
	}
	return option, nil
}

// deliver returns nil only once the webhook has the event, since that is when
// Watch moves the position past it.
func (w webhook) deliver(ctx context.Context, e events.Event) error {
	body, err := json.Marshal(notice{Text: fmt.Sprintf("Gang %s/%s failed: %s", e.Gang.Queue, e.Gang.Name, e.Gang.Message), Event: e})
	if err != nil {
		return err
	}
	for pause := w.firstPause; ; pause = min(2*pause, time.Minute) {
		err := w.post(ctx, body)
		if err == nil {
			w.log.Info("posted", "gang", e.Subject)
			return nil
		}
		w.log.Warn("could not post", "gang", e.Subject, "error", withoutURL(err), "pause", pause)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (w webhook) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	// Following a redirect would drop the body, and could still end in a 200.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Timeout: w.timeout, CheckRedirect: noRedirects}).Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close() // Only the status matters.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %d", response.StatusCode)
	}
	return nil
}

// withoutURL drops the URL that an error quotes, whose path or user may be a secret.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		if e.Op == "parse" { // Even the cause of a parse error quotes a part of the URL.
			return errors.New("the URL is not valid")
		}
		return e.Err
	}
	return err
}
