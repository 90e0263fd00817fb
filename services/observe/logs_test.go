package observe

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/state/logs"
)

func TestAKeptTailIsReadOnceFromAnyOffset(t *testing.T) {
	tail := logs.Tail{Start: 100, Data: []byte("0123456789")}
	for offset, want := range map[int64]string{0: cutNotice + "0123456789", 99: cutNotice + "0123456789", 100: "0123456789", 107: "789", 500: ""} {
		got := ""
		for chunk := chunkOf(tail, offset, 4); len(chunk.Data) > 0; chunk = chunkOf(tail, offset, 4) {
			got += string(chunk.Data)
			offset += int64(len(chunk.Data)) + chunk.Skip
		}
		assert.Equal(t, want, got)
	}
}
