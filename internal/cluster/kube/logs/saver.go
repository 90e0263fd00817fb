package logs

import (
	"context"
	"io"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/input/config"
	logstore "github.com/muster-scheduler/muster/internal/state/logs"
)

const (
	// The members of one stop share bytesPerStop equally. Each member's share is between minTail and maxTail.
	bytesPerStop = 8 << 20
	minTail      = 2 << 10
	maxTail      = 256 << 10
	// shortLine converts a size into lines, because the API gives the end of a log only by lines.
	// A tail is filled if its lines have at least this many bytes on average.
	shortLine = 32
	// maxFollowed bounds the logs that are followed at once. Any other log is saved only as it was before the stop.
	maxFollowed = 2048
	// followMargin is how long a log is followed beyond its Pod's grace period.
	followMargin = time.Minute

	// A stop waits for its members' logs for at most one of these times. On a Slurm pool, a stop must be over within KillWait.
	saveTimeout      = 10 * time.Second
	slurmSaveTimeout = time.Second

	// unknownStart stands for the offset of a tail that was read from the end of its log. It is beyond any reader's offset.
	unknownStart = 1 << 40
)

// SaveFunc stores a member's last output, in place of any that was stored before.
type SaveFunc = func(context.Context, logstore.Tail) error

// Saver saves the last output of members that are being stopped. It is safe for concurrent use.
type Saver struct {
	reader  *Reader
	timeout time.Duration
	log     *slog.Logger
	// following has a unit for each log that is being followed to its end.
	following *semaphore.Weighted
}

// NewSaver returns the Saver of a cluster in that pool.
func NewSaver(reader *Reader, pool config.Pool, log *slog.Logger) *Saver {
	s := &Saver{reader: reader, timeout: saveTimeout, log: log, following: semaphore.NewWeighted(maxFollowed)}
	if pool.Slurm != nil {
		s.timeout = slurmSaveTimeout
	}
	return s
}

// Save saves each running member's log twice. The first time is before Save returns, in case this
// process dies before the Pod does. The second time is in the background, when the log ends.
func (s *Saver) Save(ctx context.Context, a cluster.Attempt, members []cluster.Handle, save SaveFunc) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	size := min(max(bytesPerStop/max(len(members), 1), minTail), maxTail)
	// These reads are part of a stop, so they count among the writes.
	return s.reader.API.Writes.ForEach(ctx, len(members), func(i int) error {
		pod := s.reader.Cache.MemberPod(a, members[i])
		isRunning := pod != nil && inspect.Bound(pod) && !inspect.FinishedOrDeleted(pod)
		if !isRunning || !s.reader.Installation.IsMemberOf(a, pod) {
			return nil
		}
		return s.savePod(ctx, &tailRequest{pod: pod, rank: members[i].Rank, size: size}, save)
	})
}

// tailRequest asks for the last size bytes of one member's log.
type tailRequest struct {
	pod  *corev1.Pod
	rank int
	size int
	// fromEnd says that only the log's last lines are read, so the tail's offset in the log is unknown.
	fromEnd bool
}

func (t *tailRequest) options() corev1.PodLogOptions {
	if t.fromEnd {
		return corev1.PodLogOptions{TailLines: new(int64(t.size / shortLine))}
	}
	return corev1.PodLogOptions{}
}

// consume reads a log to its end, closes it, and returns its tail. After an error, the tail has what was read until then.
func (t *tailRequest) consume(log io.ReadCloser) (logstore.Tail, error) {
	defer func() { _ = log.Close() }()
	writer := &tailWriter{tail: logstore.Tail{Rank: t.rank}, size: t.size}
	if t.fromEnd {
		writer.tail.Start = unknownStart
	}
	_, err := io.Copy(writer, log)
	return writer.tail, err
}

// tailWriter keeps the last size bytes that are written to it.
type tailWriter struct {
	tail logstore.Tail
	size int
}

func (w *tailWriter) Write(data []byte) (int, error) {
	w.tail.Data = append(w.tail.Data, data...)
	if excess := len(w.tail.Data) - w.size; excess > 0 {
		w.tail.Data = w.tail.Data[excess:]
		w.tail.Start += int64(excess)
	}
	return len(data), nil
}

func (s *Saver) savePod(ctx context.Context, request *tailRequest, save SaveFunc) error {
	// A log that fits in the tail is read from its start, so that a user who is following the log keeps their offset.
	// Asking for one byte more than fits shows whether the log is longer.
	tail, err := s.readTail(ctx, request, corev1.PodLogOptions{LimitBytes: new(int64(request.size + 1))})
	if err != nil {
		return err
	}
	if tail.Start > 0 {
		request.fromEnd = true
		tail, err = s.readTail(ctx, request, request.options())
		if err != nil {
			return err
		}
	}
	if len(tail.Data) > 0 {
		if err := save(ctx, tail); err != nil {
			return err
		}
	}
	return s.follow(ctx, request, len(tail.Data), save)
}

func (s *Saver) readTail(ctx context.Context, request *tailRequest, options corev1.PodLogOptions) (logstore.Tail, error) {
	log, err := s.reader.open(ctx, request.pod, options)
	if err != nil {
		return logstore.Tail{}, err
	}
	return request.consume(log)
}

// follow opens the log before the Pod is deleted, and reads it in the background for as long as
// the Pod may take to end. It does nothing if too many logs are being followed.
func (s *Saver) follow(ctx context.Context, request *tailRequest, savedBytes int, save SaveFunc) error {
	acquired := s.following.TryAcquire(1)
	if !acquired {
		return nil
	}
	grace := time.Duration(ptr.Deref(request.pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
	streamCtx, cancelStream := context.WithTimeout(context.WithoutCancel(ctx), grace+followMargin)
	finish := func() {
		cancelStream()
		s.following.Release(1)
	}
	options := request.options()
	options.Follow = true
	// The end of ctx cancels the stream only while the stream is being opened.
	detach := context.AfterFunc(ctx, cancelStream)
	log, err := s.reader.open(streamCtx, request.pod, options)
	detach()
	if err != nil {
		finish()
		return err
	}
	go func() {
		defer finish()
		s.saveAtEnd(context.WithoutCancel(ctx), request, log, savedBytes, save)
	}()
	return nil
}

// saveAtEnd reads a log until it ends, and then saves its tail. savedBytes is the size of the tail that was saved before the stop.
func (s *Saver) saveAtEnd(ctx context.Context, request *tailRequest, log io.ReadCloser, savedBytes int, save SaveFunc) {
	tail, err := request.consume(log)
	// A stream that broke off early may have less than was saved before the stop.
	isWorse := err != nil && len(tail.Data) < savedBytes
	if len(tail.Data) == 0 || isWorse {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, api.CallTimeout)
	defer cancel()
	if err := save(ctx, tail); err != nil {
		s.log.Warn("the last output of a Pod could not be kept", "pod", request.pod.Namespace+"/"+request.pod.Name, "error", err)
	}
}
