package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// leastRead is the least that is read of one member's log, if it has that much.
const leastRead = 4096

// Logs reads the container that kubectl would. The limit is shared out, so that a
// loud member cannot hide the others.
func (c *Cluster) Logs(ctx context.Context, a cluster.Attempt, from query.LogCursor, limit int) (chunks []query.LogChunk, err error) {
	byRank := c.withLogs(a)
	if from.Rank != nil {
		maps.DeleteFunc(byRank, func(rank int, _ *corev1.Pod) bool { return rank != *from.Rank })
	}
	ranks := slices.Sorted(maps.Keys(byRank))
	share := max(limit/max(len(ranks), 1), leastRead)
	for some := range slices.Chunk(ranks, inFlight) {
		read := make([][]byte, len(some))
		if err := c.readers.each(ctx, len(some), func(i int) (err error) {
			read[i], err = c.readLog(ctx, byRank[some[i]], from.Offsets[some[i]], int64(share))
			return err
		}); err != nil {
			return nil, err
		}
		for i, data := range read {
			if limit <= 0 {
				return chunks, nil
			} else if len(data) > 0 {
				chunks, limit = append(chunks, query.LogChunk{Rank: some[i], Data: data}), limit-len(data)-query.LogChunkOverhead
			}
		}
	}
	return chunks, nil
}

// withLogs has each rank's newest Pod, unless that has been deleted and has ended. Its
// containers, and their logs, may then be gone.
func (c *Cluster) withLogs(a cluster.Attempt) map[int]*corev1.Pod {
	byRank := map[int]*corev1.Pod{}
	for _, pod := range c.pods.by(byAttempt, a.String()) {
		_, h, _ := c.member(pod)
		if h.Node == "" || pod.DeletionTimestamp != nil && finished(pod) {
			continue
		}
		if other := byRank[h.Rank]; other == nil || other.CreationTimestamp.Before(&pod.CreationTimestamp) {
			byRank[h.Rank] = pod
		}
	}
	return byRank
}

// HasLogs has the ranks that [Cluster.Logs] reads.
func (c *Cluster) HasLogs(a cluster.Attempt) map[int]bool {
	ranks := map[int]bool{}
	for rank := range c.withLogs(a) {
		ranks[rank] = true
	}
	return ranks
}

// readLog reads from the start each time, since the API has no offset.
func (c *Cluster) readLog(ctx context.Context, pod *corev1.Pod, offset, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	offset = max(offset, 0)
	log, err := c.openLog(ctx, pod, corev1.PodLogOptions{LimitBytes: new(offset + limit)})
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	if _, err := io.CopyN(io.Discard, log, offset); err != nil {
		return nil, ignore(err, func(err error) bool { return errors.Is(err, io.EOF) })
	}
	return io.ReadAll(io.LimitReader(log, limit))
}

// openLog gives an empty log where there is none to read.
func (c *Cluster) openLog(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (io.ReadCloser, error) {
	options.Container = loggedContainer(pod)
	node := c.nodes.Get("", pod.Spec.NodeName)
	if options.Container == "" || node == nil || !silentSince(node).IsZero() {
		return http.NoBody, nil
	}
	log, err := c.core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		VersionedParams(&options, c.parameters).Stream(ctx)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsBadRequest(err): // the Pod has gone since, or that container has not begun
		return http.NoBody, nil
	case err != nil:
		return nil, fmt.Errorf("read the log of Pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return log, nil
}

// loggedContainer is the default one, or an init container that has failed, or none.
func loggedContainer(pod *corev1.Pod) string {
	if started(pod) {
		return cmp.Or(pod.Annotations["kubectl.kubernetes.io/default-container"], pod.Spec.Containers[0].Name)
	}
	for _, s := range pod.Status.InitContainerStatuses {
		if s.State.Terminated != nil && s.State.Terminated.ExitCode != 0 {
			return s.Name
		}
	}
	return ""
}
