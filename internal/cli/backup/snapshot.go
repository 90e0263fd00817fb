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

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file implements JetStream's protocol for snapshots, which nats.go does not offer.

const chunkSize = 128 << 10

// description is what the server says about a snapshot, and needs in order to restore the
// snapshot. It is kept as raw JSON, so that settings which this client does not know survive.
type description struct {
	Config map[string]json.RawMessage `json:"config"`
	State  json.RawMessage            `json:"state"`
}

// deliverSubject names the subject on which a snapshot's chunks travel.
type deliverSubject struct {
	Subject string `json:"deliver_subject"`
}

type apiReply struct {
	Error *jetstream.APIError `json:"error"`
	description
	deliverSubject
}

// apiRequest sends a request to the server. An empty reply, which acknowledges a chunk, counts as success.
func apiRequest(ctx context.Context, js jetstream.JetStream, subject string, body []byte) (apiReply, error) {
	ctx, cancel := context.WithTimeout(ctx, js.Options().DefaultTimeout)
	defer cancel()
	msg, err := js.Conn().RequestWithContext(ctx, subject, body)
	if err != nil {
		return apiReply{}, err
	}
	if len(msg.Data) == 0 {
		return apiReply{}, nil
	}
	var reply apiReply
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return apiReply{}, fmt.Errorf("the server said %.200q", msg.Data)
	}
	if reply.Error != nil {
		return apiReply{}, reply.Error
	}
	return reply, nil
}

// saveSnapshot writes a stream's snapshot to its file. It also returns the last sequence that the snapshot has.
func saveSnapshot(ctx context.Context, js jetstream.JetStream, dir, name string) (saved Stream, lastSeq uint64, err error) {
	file, err := os.OpenFile(snapshotPath(dir, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return Stream{}, 0, err
	}
	defer func() { err = errors.Join(err, file.Sync(), file.Close()) }()
	hash := sha256.New()
	described, err := downloadSnapshot(ctx, js, name, io.MultiWriter(file, hash))
	if err != nil {
		return Stream{}, 0, err
	}
	var state jetstream.StreamState
	if err := json.Unmarshal(described.State, &state); err != nil {
		return Stream{}, 0, err
	}
	saved = Stream{
		Name:        name,
		Messages:    state.Msgs,
		Bytes:       state.Bytes,
		SHA256:      hex.EncodeToString(hash.Sum(nil)),
		description: described,
	}
	return saved, state.LastSeq, nil
}

// downloadSnapshot asks for a snapshot, and copies its chunks to w. An empty chunk ends the snapshot.
func downloadSnapshot(ctx context.Context, js jetstream.JetStream, stream string, w io.Writer) (description, error) {
	nc := js.Conn()
	reconnectsBefore := nc.Stats().Reconnects
	chunks, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return description{}, err
	}
	defer func() { _ = chunks.Unsubscribe() }() // This fails only if the connection is closed.

	request, _ := json.Marshal(deliverSubject{chunks.Subject}) // A string always encodes.
	reply, err := apiRequest(ctx, js, "$JS.API.STREAM.SNAPSHOT."+stream, request)
	if err != nil {
		return description{}, err
	}
	for {
		chunkCtx, cancel := context.WithTimeout(ctx, js.Options().DefaultTimeout)
		chunk, err := chunks.NextMsgWithContext(chunkCtx)
		cancel()
		if err != nil {
			return description{}, err
		}
		if nc.Stats().Reconnects != reconnectsBefore {
			// The server does not resend the chunks that were lost meanwhile.
			return description{}, errors.New("the connection to NATS broke; try again")
		}
		if len(chunk.Data) == 0 {
			return reply.description, checkFinalStatus(chunk.Header)
		}
		if err := writeAndAck(w, chunk); err != nil {
			return description{}, err
		}
	}
}

func writeAndAck(w io.Writer, chunk *nats.Msg) error {
	if _, err := w.Write(chunk.Data); err != nil {
		return err
	}
	if chunk.Reply == "" {
		return nil
	}
	return chunk.Respond(nil)
}

func checkFinalStatus(header nats.Header) error {
	status := header.Get("Status")
	if status == "" || status == "204" {
		return nil
	}
	return fmt.Errorf("the server gave up: %s %s", status, header.Get("Description"))
}

// beginRestore asks the server to restore a stream, and returns the subject to which the snapshot must be sent.
func beginRestore(ctx context.Context, js jetstream.JetStream, stream Stream, replicas int) (string, error) {
	wanted := stream.description
	if replicas > 0 && wanted.Config != nil {
		wanted.Config = maps.Clone(wanted.Config)
		wanted.Config["num_replicas"] = json.RawMessage(strconv.Itoa(replicas))
	}
	request, err := json.Marshal(wanted)
	if err != nil {
		return "", err
	}
	reply, err := apiRequest(ctx, js, "$JS.API.STREAM.RESTORE."+stream.Name, request)
	return reply.Subject, err
}

// uploadSnapshot sends a file in chunks. It ends with an empty chunk, which the server answers once the stream exists.
func uploadSnapshot(ctx context.Context, js jetstream.JetStream, subject, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // The file was only read.
	chunk := make([]byte, chunkSize)
	for {
		n, err := file.Read(chunk)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if _, err := apiRequest(ctx, js, subject, chunk[:n]); err != nil {
			return err
		}
		if n == 0 {
			return nil
		}
	}
}
