package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// This file speaks JetStream's snapshot protocol, which nats.go does not.

const chunkSize = 128 << 10

// description is what the server says of a snapshot, and wants back. It is kept
// as it came, so that settings which this client does not know survive.
type description struct {
	Config map[string]json.RawMessage `json:"config"`
	State  json.RawMessage            `json:"state"`
}

type reply struct {
	Error *jetstream.APIError `json:"error"`
	description
	delivery
}

type delivery struct {
	Subject string `json:"deliver_subject"`
}

// request takes an empty reply, which is how a chunk is acknowledged, for success.
func request(ctx context.Context, js jetstream.JetStream, subject string, body []byte) (r reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, js.Options().DefaultTimeout)
	defer cancel()
	msg, err := js.Conn().RequestWithContext(ctx, subject, body)
	if err != nil || len(msg.Data) == 0 {
		return r, err
	} else if err := json.Unmarshal(msg.Data, &r); err != nil {
		return r, fmt.Errorf("the server said %.200q", msg.Data)
	} else if r.Error != nil {
		return r, r.Error
	}
	return r, nil
}

// download writes the stream's snapshot to its file, and fills s in.
func (s *Stream) download(ctx context.Context, js jetstream.JetStream, dir string) (state jetstream.StreamState, err error) {
	file, err := os.OpenFile(s.path(dir), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return state, err
	}
	defer func() { err = errors.Join(err, file.Sync(), file.Close()) }()
	sum := sha256.New()
	s.description, err = snapshot(ctx, js, s.Name, io.MultiWriter(file, sum))
	if err == nil {
		err = json.Unmarshal(s.State, &state)
	}
	s.Messages, s.Bytes, s.SHA256 = state.Msgs, state.Bytes, hex.EncodeToString(sum.Sum(nil))
	return state, err
}

func snapshot(ctx context.Context, js jetstream.JetStream, stream string, w io.Writer) (description, error) {
	nc := js.Conn()
	reconnects := nc.Stats().Reconnects
	chunks, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return description{}, err
	}
	defer func() { _ = chunks.Unsubscribe() }()       // fails only if the connection is closed
	body, _ := json.Marshal(delivery{chunks.Subject}) // it has only a string
	r, err := request(ctx, js, "$JS.API.STREAM.SNAPSHOT."+stream, body)
	for err == nil {
		wait, cancel := context.WithTimeout(ctx, js.Options().DefaultTimeout)
		chunk, waitErr := chunks.NextMsgWithContext(wait)
		cancel()
		switch {
		case waitErr != nil:
			err = waitErr
		case nc.Stats().Reconnects != reconnects: // chunks are not sent again
			err = errors.New("the connection to NATS broke; try again")
		case len(chunk.Data) > 0:
			_, err = w.Write(chunk.Data)
			if err == nil && chunk.Reply != "" {
				err = chunk.Respond(nil)
			}
		case chunk.Header.Get("Status") == "" || chunk.Header.Get("Status") == "204":
			return r.description, nil
		default:
			err = fmt.Errorf("the server gave up: %s %s", chunk.Header.Get("Status"), chunk.Header.Get("Description"))
		}
	}
	return description{}, err
}

// offer begins a restore, and returns the subject that takes the snapshot.
func (s Stream) offer(ctx context.Context, js jetstream.JetStream, replicas int) (string, error) {
	if replicas > 0 && s.Config != nil {
		s.Config = maps.Clone(s.Config)
		s.Config["num_replicas"] = json.RawMessage(strconv.Itoa(replicas))
	}
	body, err := json.Marshal(s.description)
	if err != nil {
		return "", err
	}
	r, err := request(ctx, js, "$JS.API.STREAM.RESTORE."+s.Name, body)
	return r.Subject, err
}

// upload ends with an empty chunk, which the server answers once the stream is there.
func upload(ctx context.Context, js jetstream.JetStream, subject, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	for chunk := make([]byte, chunkSize); ; {
		n, err := file.Read(chunk)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if _, err := request(ctx, js, subject, chunk[:n]); err != nil || n == 0 {
			return err
		}
	}
}
