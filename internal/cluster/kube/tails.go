package kube

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/state/logs"
)

const (
	// The members of one stop share tailsPerStop, within the other two bounds.
	tailsPerStop = 8 << 20
	largestTail  = 256 << 10
	smallestTail = 2 << 10
	// shortLine is the length of line for which a tail is still filled.
	shortLine = 32
	// maxFollowed bounds the logs that are followed at once. The rest are kept as they were before the stop.
	maxFollowed = 2048

	// A stop waits this long for its members' logs. On a Slurm pool it must be over within KillWait.
	logPatience, slurmLogPatience = 10 * time.Second, time.Second

	// unknownStart stands for the offset of a tail that was read from the end. It is beyond any reader's.
	unknownStart = 1 << 40
)

// KeepLogs stores each log as it is first, in case this process dies before the Pod does.
func (c *Cluster) KeepLogs(ctx context.Context, a cluster.Attempt, members []cluster.Handle, keep func(context.Context, logs.Tail) error) error {
	patience := logPatience
	if c.slurm {
		patience = slurmLogPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	size := min(max(tailsPerStop/max(len(members), 1), smallestTail), largestTail)
	return c.writers.each(ctx, len(members), func(i int) error {
		pod := c.cached(a, members[i])
		if pod == nil || pod.Spec.NodeName == "" || !c.memberOf(a, pod) || c.going(a, pod) {
			return nil
		}
		return c.keepLog(ctx, pod, tail{Tail: logs.Tail{Rank: members[i].Rank}, size: size}, keep)
	})
}

// keepLog is given an empty tail to fill.
func (c *Cluster) keepLog(ctx context.Context, pod *corev1.Pod, empty tail, keep func(context.Context, logs.Tail) error) error {
	// A short log is read from its start, so that whoever is following it keeps their place.
	var options corev1.PodLogOptions
	now, err := c.readTail(ctx, pod, corev1.PodLogOptions{LimitBytes: new(int64(empty.size + 1))}, empty)
	if err == nil && now.Start > 0 {
		empty.Start, options.TailLines = unknownStart, new(int64(empty.size/shortLine))
		now, err = c.readTail(ctx, pod, options, empty)
	}
	if err != nil {
		return err
	}
	if len(now.Data) > 0 {
		if err := keep(ctx, now); err != nil {
			return err
		}
	}
	select {
	case c.following <- struct{}{}:
	default:
		return nil
	}
	// The log is opened before the Pod is deleted, and read for as long as that may take to end.
	grace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
	following, stop := context.WithTimeout(context.WithoutCancel(ctx), grace+time.Minute)
	release := func() { stop(); <-c.following }
	options.Follow = true
	detach := context.AfterFunc(ctx, stop)
	log, err := c.openLog(following, pod, options)
	detach()
	if err != nil {
		release()
		return err
	}
	go func() {
		defer release()
		last, err := empty.fill(log)
		// One that broke off early may have less than was kept.
		if len(last.Data) == 0 || err != nil && len(last.Data) < len(now.Data) {
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		if err := keep(ctx, last); err != nil {
			c.log.Warn("the last output of a Pod could not be kept", "pod", pod.Namespace+"/"+pod.Name, "error", err)
		}
	}()
	return nil
}

func (c *Cluster) readTail(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions, empty tail) (logs.Tail, error) {
	log, err := c.openLog(ctx, pod, options)
	if err != nil {
		return logs.Tail{}, err
	}
	return empty.fill(log)
}

// tail keeps the last size bytes that are written to it.
type tail struct {
	logs.Tail
	size int
}

func (t *tail) Write(data []byte) (int, error) {
	t.Data = append(t.Data, data...)
	if excess := len(t.Data) - t.size; excess > 0 {
		t.Data, t.Start = t.Data[excess:], t.Start+int64(excess)
	}
	return len(data), nil
}

// fill reads a log to its end into a copy of the tail, and closes it.
func (t tail) fill(log io.ReadCloser) (logs.Tail, error) {
	defer func() { _ = log.Close() }()
	_, err := io.Copy(&t, log)
	return t.Tail, err
}
