package local

import (
	"io"
	"os"
	"syscall"
	"time"
)

const (
	// maxPendingOutput is how much output is kept in memory while the disk is full.
	// Beyond that the pipe fills, and the member waits in its next write.
	maxPendingOutput = 16 << 20
	// maxPipeBytes is the most that a pipe holds, unless the host's limit was raised.
	maxPipeBytes = 1 << 20
)

// logRelay copies a member's output from a pipe to its log. If the member wrote to the file itself,
// a full disk would fail its writes, and most programs exit on that.
type logRelay struct {
	// input is the end of the pipe that the member writes to, and pipe is the end that the relay reads.
	input *os.File
	pipe  *os.File
	log   io.Writer
	// logRemoved reports whether nobody will ever read the log.
	logRemoved func() bool
	// pending has been read from the pipe, and not yet written to the log.
	pending []byte
	// memberEnded is closed by finish, and done is closed when the relay has written everything.
	memberEnded chan struct{}
	done        chan struct{}
}

func startLogRelay(log io.Writer, logRemoved func() bool) (*logRelay, error) {
	pipe, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &logRelay{
		input:       input,
		pipe:        pipe,
		log:         log,
		logRemoved:  logRemoved,
		memberEnded: make(chan struct{}),
		done:        make(chan struct{}),
	}
	go r.run()
	return r, nil
}

// finish returns when all that the member wrote is in the log. It does not wait for the pipe to be closed,
// since the member may have passed the pipe to a process that is not its own.
func (r *logRelay) finish() {
	close(r.memberEnded)
	_ = r.input.Close() // this ends a pending read at once, unless another process has the pipe
	<-r.done
	_ = r.pipe.Close()
}

func (r *logRelay) run() {
	defer close(r.done)
	buffer := make([]byte, maxPipeBytes)
	for !r.memberHasEnded() {
		if len(r.pending) < maxPendingOutput {
			r.pending = append(r.pending, r.readWithTimeout(buffer)...)
		} else {
			time.Sleep(diskFullRetry)
		}
		r.flush()
	}
	r.pending = append(r.pending, r.readWithoutWaiting(buffer)...)
	r.flush()
	for len(r.pending) > 0 {
		time.Sleep(diskFullRetry)
		r.flush()
	}
}

func (r *logRelay) memberHasEnded() bool {
	select {
	case <-r.memberEnded:
		return true
	default:
		return false
	}
}

// readWithTimeout returns nothing if the member is silent for a while, so that pending output is tried again.
func (r *logRelay) readWithTimeout(buffer []byte) []byte {
	_ = r.pipe.SetReadDeadline(time.Now().Add(diskFullRetry)) // every pipe supports deadlines
	n, _ := r.pipe.Read(buffer)                               // an error is the timeout, or the member's end
	return buffer[:n]
}

// readWithoutWaiting returns what is in the pipe at this moment.
func (r *logRelay) readWithoutWaiting(buffer []byte) []byte {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return nil
	}
	n := 0
	_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) }) // an empty pipe gives -1 and an error
	return buffer[:max(n, 0)]
}

// flush writes the pending output. What does not fit on a full disk stays pending.
// After any other error the output is dropped, since waiting would not help.
func (r *logRelay) flush() {
	if len(r.pending) == 0 {
		return
	}
	written, err := r.log.Write(r.pending)
	if isDiskFull(err) && !r.logRemoved() {
		r.pending = r.pending[written:]
	} else {
		r.pending = nil
	}
}
