package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// sseWriter writes server-sent events. A block with an id and no data is not an event, and only moves the client's position.
type sseWriter struct {
	response http.ResponseWriter
	// timeout is how long a write may wait for a client that does not read.
	timeout time.Duration
}

// writeOpening gives the client its position, so that it can resume even if it is cut off before its first event.
func (w sseWriter) writeOpening(id uint64) error {
	return w.write(": open\nretry: 1000\nid: %d\n\n", id)
}

// writeEvent puts the JSON on one line, since a line break would begin another field. Data that is not JSON is left out.
func (w sseWriter) writeEvent(id uint64, data []byte) error {
	var line bytes.Buffer
	if err := json.Compact(&line, data); err != nil {
		return w.writePosition(id)
	}
	return w.write("id: %d\ndata: %s\n\n", id, line.Bytes())
}

func (w sseWriter) writePosition(id uint64) error {
	return w.write("id: %d\n\n", id)
}

func (w sseWriter) writeKeepAlive(id uint64) error {
	return w.write(": keep-alive\nid: %d\n\n", id)
}

func (w sseWriter) write(format string, args ...any) error {
	control := http.NewResponseController(w.response)
	if err := control.SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w.response, format, args...); err != nil {
		return err
	}
	return control.Flush()
}
