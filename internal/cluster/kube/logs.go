package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/query"
)

// leastRead is the least that is read of one member's log, if it has that much.
const leastRead = 4096

// Logs reads the container that kubectl would. The limit is shared out, so that a
// loud member cannot hide the others.
func (c *Cluster) Logs(ctx context.Context, a cluster.Attempt, from query.LogCursor, limit int) (chunks []query.LogChunk, err error) {
	byRank := map[int]*corev1.Pod{}
	var ranks []int
	for _, pod := range c.pods.by(byAttempt, a.String()) {
		if _, h, _ := c.member(pod); from.Rank != nil && h.Rank != *from.Rank || h.Node == "" {
			continue
		} else if other := byRank[h.Rank]; other == nil {
			byRank[h.Rank], ranks = pod, append(ranks, h.Rank)
		} else if other.CreationTimestamp.Before(&pod.CreationTimestamp) { // a replacement
			byRank[h.Rank] = pod
		}
	}
	slices.Sort(ranks)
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

// readLog reads from the start each time, since the API has no offset.
func (c *Cluster) readLog(ctx context.Context, pod *corev1.Pod, offset, limit int64) ([]byte, error) {
	if node := c.nodes.Get("", pod.Spec.NodeName); node == nil || !silentSince(node).IsZero() {
		return nil, nil // nothing there would answer
	}
	container := cmp.Or(pod.Annotations["kubectl.kubernetes.io/default-container"], pod.Spec.Containers[0].Name)
	if i := slices.IndexFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.State.Terminated != nil && s.State.Terminated.ExitCode != 0
	}); i >= 0 && !started(pod) {
		container = pod.Status.InitContainerStatuses[i].Name
	} else if !started(pod) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	offset = max(offset, 0)
	log, err := c.core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		Param("container", container).Param("limitBytes", strconv.FormatInt(offset+limit, 10)).Stream(ctx)
	if err != nil {
		// The Pod has gone since, or that container has not begun.
		if ignore(err, apierrors.IsNotFound, apierrors.IsBadRequest) == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("read the log of Pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	defer func() { _ = log.Close() }()
	if _, err := io.CopyN(io.Discard, log, offset); err != nil {
		return nil, ignore(err, func(err error) bool { return errors.Is(err, io.EOF) })
	}
	return io.ReadAll(io.LimitReader(log, limit))
}
