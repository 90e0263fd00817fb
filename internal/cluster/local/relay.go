package local

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

const (
	// maxHeld is how much output is kept in memory while the disk is full.
	// Beyond it the pipe fills, and the member waits in its next write.
	maxHeld = 16 << 20
	// maxPipe is the most that a pipe holds, unless the host's limit was raised.
	maxPipe = 1 << 20
)

// relay copies a member's output to its log. If the member wrote the file itself,
// a full disk would fail its writes, and most programs exit on that.
type relay struct {
	// input is for the member to write to.
	input *os.File
	pipe  *os.File
	log   io.Writer
	// abandoned reports whether nobody will ever read the log.
	abandoned func() bool
	// held has been read, and not yet written.
	held        []byte
	ended, done chan struct{}
}

func startRelay(log io.Writer, abandoned func() bool) (*relay, error) {
	pipe, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{input: input, pipe: pipe, log: log, abandoned: abandoned, ended: make(chan struct{}), done: make(chan struct{})}
	go r.run()
	return r, nil
}

// finish returns when all that the member wrote is in the log. It does not wait for
// the pipe to be closed, which the member may have passed to a process that is not its own.
func (r *relay) finish() {
	close(r.ended)
	_ = r.input.Close() // which ends a read at once, if nobody else has it
	<-r.done
	_ = r.pipe.Close()
}

func (r *relay) run() {
	defer close(r.done)
	buffer := make([]byte, maxPipe)
	for !r.hasEnded() {
		if len(r.held) < maxHeld {
			r.held = append(r.held, r.read(buffer)...)
		} else {
			time.Sleep(roomPoll)
		}
		r.flush()
	}
	r.held = append(r.held, r.readRest(buffer)...)
	r.flush()
	for len(r.held) > 0 {
		time.Sleep(roomPoll)
		r.flush()
	}
}

func (r *relay) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// read comes back empty after a while, so that what is held is tried again.
func (r *relay) read(buffer []byte) []byte {
	_ = r.pipe.SetReadDeadline(time.Now().Add(roomPoll)) // every pipe supports it
	n, _ := r.pipe.Read(buffer)                          // it times out, or the member has ended
	return buffer[:n]
}

// readRest takes what is in the pipe now, without waiting.
func (r *relay) readRest(buffer []byte) []byte {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return nil
	}
	n := 0
	_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) }) // an empty pipe is an error
	return buffer[:max(n, 0)]
}

// flush drops output that fails for any cause but a full disk, since waiting would not mend that.
func (r *relay) flush() {
	if len(r.held) == 0 {
		return
	}
	n, err := r.log.Write(r.held)
	if diskFull(err) && !r.abandoned() {
		r.held = r.held[n:]
	} else {
		r.held = nil
	}
}

// roomPoll is how often a write that met a full disk is tried again.
const roomPoll = 250 * time.Millisecond

func diskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
