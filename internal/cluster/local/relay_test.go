package local

import (
	"bytes"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// disk takes as much as it has room for.
type disk struct {
	bytes.Buffer
	room atomic.Int64
	// offered is the size of the last write.
	offered atomic.Int64
	failure error
}

func (d *disk) Write(p []byte) (int, error) {
	d.offered.Store(int64(len(p)))
	n := min(len(p), int(d.room.Load())-d.Len())
	d.Buffer.Write(p[:n])
	if n < len(p) {
		return n, &os.PathError{Op: "write", Path: "log", Err: d.failure}
	}
	return n, nil
}

func never() bool { return false }

func TestOutputBeyondWhatIsHeldWaitsAndIsNotLost(t *testing.T) {
	t.Parallel()
	d := &disk{failure: syscall.ENOSPC}
	d.room.Store(1001)
	r, err := startRelay(d, never)
	require.NoError(t, err)
	output := bytes.Repeat([]byte("0123456789"), 2*maxHeld/10)
	written := make(chan error, 1)
	go func() {
		_, err := r.input.Write(output)
		written <- err
	}()
	testkit.Until(t, "the relay holds all that it may", func() bool { return d.offered.Load() >= maxHeld })
	assert.Empty(t, written)

	d.room.Store(int64(len(output)))
	require.NoError(t, testkit.Receive(t, written))
	r.finish()
	assert.True(t, bytes.Equal(output, d.Bytes()))
}

func TestALogThatCanNeverBeWrittenHoldsNothingUp(t *testing.T) {
	t.Parallel()
	for failure, abandoned := range map[error]bool{syscall.EIO: false, syscall.ENOSPC: true} {
		r, err := startRelay(&disk{failure: failure}, func() bool { return abandoned })
		require.NoError(t, err)
		_, err = r.input.Write(make([]byte, 2*maxHeld))
		require.NoError(t, err)
		r.finish()
	}
}

func TestTheRelayEndsThoughAnotherProcessHasThePipe(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r, err := startRelay(&log, never)
	require.NoError(t, err)
	kept, err := syscall.Dup(int(r.input.Fd()))
	require.NoError(t, err)
	_, err = r.input.WriteString("last line\n")
	require.NoError(t, err)
	r.finish()
	assert.Equal(t, "last line\n", log.String())
	require.NoError(t, syscall.Close(kept))
}
