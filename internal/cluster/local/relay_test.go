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

// fakeDisk accepts writes up to its capacity, and then returns its failure.
type fakeDisk struct {
	bytes.Buffer
	capacity      atomic.Int64
	lastWriteSize atomic.Int64
	failure       error
}

func (d *fakeDisk) Write(p []byte) (int, error) {
	d.lastWriteSize.Store(int64(len(p)))
	n := min(len(p), int(d.capacity.Load())-d.Len())
	d.Buffer.Write(p[:n])
	if n < len(p) {
		return n, &os.PathError{Op: "write", Path: "log", Err: d.failure}
	}
	return n, nil
}

func neverRemoved() bool { return false }

func TestOutputBeyondWhatIsHeldWaitsAndIsNotLost(t *testing.T) {
	t.Parallel()
	d := &fakeDisk{failure: syscall.ENOSPC}
	d.capacity.Store(1001)
	r, err := startLogRelay(d, neverRemoved)
	require.NoError(t, err)
	output := bytes.Repeat([]byte("0123456789"), 2*maxPendingOutput/10)
	written := make(chan error, 1)
	go func() {
		_, err := r.input.Write(output)
		written <- err
	}()
	testkit.Until(t, "the relay holds all that it may", func() bool { return d.lastWriteSize.Load() >= maxPendingOutput })
	assert.Empty(t, written)

	d.capacity.Store(int64(len(output)))
	require.NoError(t, testkit.Receive(t, written))
	r.finish()
	assert.True(t, bytes.Equal(output, d.Bytes()))
}

func TestALogThatCanNeverBeWrittenHoldsNothingUp(t *testing.T) {
	t.Parallel()
	for failure, logRemoved := range map[error]bool{syscall.EIO: false, syscall.ENOSPC: true} {
		r, err := startLogRelay(&fakeDisk{failure: failure}, func() bool { return logRemoved })
		require.NoError(t, err)
		_, err = r.input.Write(make([]byte, 2*maxPendingOutput))
		require.NoError(t, err)
		r.finish()
	}
}

func TestTheRelayEndsThoughAnotherProcessHasThePipe(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r, err := startLogRelay(&log, neverRemoved)
	require.NoError(t, err)
	kept, err := syscall.Dup(int(r.input.Fd()))
	require.NoError(t, err)
	_, err = r.input.WriteString("last line\n")
	require.NoError(t, err)
	r.finish()
	assert.Equal(t, "last line\n", log.String())
	require.NoError(t, syscall.Close(kept))
}
