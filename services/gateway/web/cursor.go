package web

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// cursor is how much of each member's log a client has read. The client keeps it, so
// that any replica can go on. To fit in a URL it is each rank's difference from the
// one before, deflated: members mostly write much the same.
type cursor struct {
	attempt int
	offsets map[int]int64
}

var errBadCursor = errors.New("not a cursor")

func (c cursor) encode(g query.Gang) string {
	plain := binary.AppendVarint(nil, int64(c.attempt))
	if len(c.offsets) > 0 {
		for rank := range slices.Max(slices.Collect(maps.Keys(c.offsets))) + 1 {
			plain = binary.AppendVarint(plain, c.offsets[rank]-c.offsets[rank-1])
		}
	}
	// With the gang's id as the dictionary, another gang's cursor fails zlib's own check.
	var packed bytes.Buffer
	w, _ := zlib.NewWriterLevelDict(&packed, zlib.DefaultCompression, []byte(g.ID)) // the level is valid
	_, _ = w.Write(plain)                                                           // a buffer takes all
	_ = w.Close()
	return base64.RawURLEncoding.EncodeToString(packed.Bytes())
}

func parseCursor(text string, g query.Gang) (cursor, error) {
	inflated, err := zlib.NewReaderDict(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(text)), []byte(g.ID))
	if err != nil {
		return cursor{}, err
	}
	plain := bufio.NewReader(inflated)
	attempt, err := binary.ReadVarint(plain)
	if err != nil {
		return cursor{}, err
	}
	c := cursor{attempt: int(attempt), offsets: map[int]int64{}}
	var offset int64
	for rank := range model.MaxSize + 1 { // so that it cannot inflate without end
		step, err := binary.ReadVarint(plain)
		offset += step
		switch {
		case errors.Is(err, io.EOF):
			return c, nil
		case err != nil || offset < 0:
			return c, errBadCursor
		case offset > 0:
			c.offsets[rank] = offset
		}
	}
	return c, errBadCursor
}
