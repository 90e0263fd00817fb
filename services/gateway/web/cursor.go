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
)

// logCursor says how many bytes of each member's log a client has read. The client keeps the cursor,
// so that any replica can serve the next page.
//
// The cursor must fit in a URL, even for 10,000 members. Members mostly write about the same amount, so it is encoded
// as the attempt and then each rank's difference from the rank before, compressed with zlib. For example, attempt 1
// with the offsets 500, 500 and 503 becomes the varints 1, 500, 0 and 3.
type logCursor struct {
	attempt int
	// offsets are by rank. A rank that has no entry is at 0.
	offsets map[int]int64
}

var errBadCursor = errors.New("not a cursor")

// encode uses the gang's id as zlib's dictionary, so that zlib's own check fails for a cursor of another gang.
func (c logCursor) encode(gangID string) string {
	varints := binary.AppendVarint(nil, int64(c.attempt))
	if len(c.offsets) > 0 {
		lastRank := slices.Max(slices.Collect(maps.Keys(c.offsets)))
		for rank := range lastRank + 1 {
			varints = binary.AppendVarint(varints, c.offsets[rank]-c.offsets[rank-1])
		}
	}
	// None of these calls can fail, because the level is valid and a buffer takes every write.
	var compressed bytes.Buffer
	writer, _ := zlib.NewWriterLevelDict(&compressed, zlib.DefaultCompression, []byte(gangID))
	_, _ = writer.Write(varints)
	_ = writer.Close()
	return base64.RawURLEncoding.EncodeToString(compressed.Bytes())
}

func decodeLogCursor(text, gangID string) (logCursor, error) {
	compressed := base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(text))
	decompressed, err := zlib.NewReaderDict(compressed, []byte(gangID))
	if err != nil {
		return logCursor{}, err
	}
	varints := bufio.NewReader(decompressed)
	attempt, err := binary.ReadVarint(varints)
	if err != nil {
		return logCursor{}, err
	}
	cursor := logCursor{attempt: int(attempt), offsets: map[int]int64{}}
	var offset int64
	// The limit on ranks keeps a small cursor from decompressing without end.
	for rank := range model.MaxSize + 1 {
		difference, err := binary.ReadVarint(varints)
		if errors.Is(err, io.EOF) {
			return cursor, nil
		}
		if err != nil {
			return logCursor{}, err
		}
		offset += difference
		if offset < 0 {
			return logCursor{}, errBadCursor
		}
		if offset > 0 {
			cursor.offsets[rank] = offset
		}
	}
	return logCursor{}, errBadCursor
}
