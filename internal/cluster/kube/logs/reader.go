package logs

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
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// minShare is the least that is read of one member's log, if the log has that much.
const minShare = 4096

// Reader reads members' logs from their kubelets, through the API server.
type Reader struct {
	API          *api.Client
	Cache        *cache.Cache
	Installation marks.Installation
}

// Read returns what members have written since the cursor, up to about limit bytes.
// The limit is shared among the members, so that a member that writes much cannot hide the others.
func (r *Reader) Read(ctx context.Context, a cluster.Attempt, from query.LogCursor, limit int) ([]query.LogChunk, error) {
	pods := r.podsWithLogs(a)
	if from.Rank != nil {
		maps.DeleteFunc(pods, func(rank int, _ *corev1.Pod) bool { return rank != *from.Rank })
	}
	share := int64(max(limit/max(len(pods), 1), minShare))
	var chunks []query.LogChunk
	for ranks := range slices.Chunk(slices.Sorted(maps.Keys(pods)), api.MaxInFlight) {
		outputs := make([][]byte, len(ranks))
		err := r.API.LogReads.ForEach(ctx, len(ranks), func(i int) (err error) {
			outputs[i], err = r.readRange(ctx, pods[ranks[i]], from.Offsets[ranks[i]], share)
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, data := range outputs {
			if limit <= 0 {
				return chunks, nil
			}
			if len(data) > 0 {
				chunks = append(chunks, query.LogChunk{Rank: ranks[i], Data: data})
				limit -= len(data) + query.LogChunkOverhead
			}
		}
	}
	return chunks, nil
}

// Ranks returns the ranks whose logs Read can still give.
func (r *Reader) Ranks(a cluster.Attempt) map[int]bool {
	ranks := map[int]bool{}
	for rank := range r.podsWithLogs(a) {
		ranks[rank] = true
	}
	return ranks
}

// podsWithLogs returns each rank's newest bound Pod. It leaves out a Pod that has
// both been deleted and finished, because its containers and their logs may be gone.
func (r *Reader) podsWithLogs(a cluster.Attempt) map[int]*corev1.Pod {
	byRank := map[int]*corev1.Pod{}
	for _, pod := range r.Cache.PodsOfAttempt(a) {
		mayBeGone := pod.DeletionTimestamp != nil && inspect.Finished(pod)
		if !inspect.Bound(pod) || mayBeGone {
			continue
		}
		_, h, _ := r.Installation.Member(pod)
		if other := byRank[h.Rank]; other == nil || other.CreationTimestamp.Before(&pod.CreationTimestamp) {
			byRank[h.Rank] = pod
		}
	}
	return byRank
}

// readRange reads the log from its start and discards what precedes the offset, because the API has no offset.
func (r *Reader) readRange(ctx context.Context, pod *corev1.Pod, offset, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, api.CallTimeout)
	defer cancel()
	offset = max(offset, 0)
	log, err := r.open(ctx, pod, corev1.PodLogOptions{LimitBytes: new(offset + limit)})
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	_, err = io.CopyN(io.Discard, log, offset)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(log, limit))
}

// open returns an empty log if the Pod has none that can be read.
func (r *Reader) open(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (io.ReadCloser, error) {
	options.Container = containerToRead(pod)
	node := r.Cache.Nodes.Get("", pod.Spec.NodeName)
	if options.Container == "" || node == nil || inspect.Silent(node) {
		return http.NoBody, nil
	}
	log, err := r.API.StreamLog(ctx, pod, options)
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		return http.NoBody, nil // The Pod is gone, or the container has not started.
	}
	if err != nil {
		return nil, fmt.Errorf("read the log of Pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return log, nil
}

// containerToRead returns the default container of a Pod that has started, or else an init container that has failed, or else "".
func containerToRead(pod *corev1.Pod) string {
	if inspect.Started(pod) {
		return cmp.Or(pod.Annotations["kubectl.kubernetes.io/default-container"], pod.Spec.Containers[0].Name)
	}
	for _, container := range pod.Status.InitContainerStatuses {
		if end := container.State.Terminated; end != nil && end.ExitCode != 0 {
			return container.Name
		}
	}
	return ""
}
