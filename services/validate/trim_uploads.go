package validate

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

const (
	// uploadGrace is how long after its last part an upload is taken to be still in progress.
	uploadGrace = 5 * time.Second
	// blockedUploadGrace replaces uploadGrace for a queue that holds too much. A client
	// that finds no room for its next part keeps trying for 10 seconds.
	blockedUploadGrace = 15 * time.Second
	// maxUploadBytes is the stored size of the largest valid job file, with an allowance for each message's overhead.
	maxUploadBytes = events.MaxFileSize + events.MaxFileSize/16
)

// upload is the stored parts of one job file.
type upload struct {
	queue string
	bytes int64
	parts []bus.Entry
}

// trimUploads deletes whole uploads of the queues that hold too much. It deletes the oldest
// first, since most old uploads were read long ago. A queue keeps its newest upload while that may be needed.
func (v validator) trimUploads(ctx context.Context, _ bus.Usage, excessBytes int64) error {
	uploads, err := v.listUploads(ctx)
	if err != nil {
		return err
	}
	heldBytes := map[string]int64{}
	newest := map[string]*upload{}
	for _, u := range uploads {
		heldBytes[u.queue] += u.bytes
		newest[u.queue] = u
	}
	bytesToFree := bus.FairExcess(heldBytes, excessBytes)
	var withinShare []*upload
	for _, u := range uploads {
		if bytesToFree[u.queue] <= 0 {
			withinShare = append(withinShare, u)
			continue
		}
		if u == newest[u.queue] {
			needed, err := v.mayBeNeeded(ctx, u, blockedUploadGrace)
			if err != nil {
				return err
			}
			if needed {
				continue
			}
		}
		if err := v.deleteMessages(ctx, bus.Uploads, u.parts); err != nil {
			return err
		}
		bytesToFree[u.queue] -= u.bytes
		excessBytes -= u.bytes
	}
	// Some excess remains if one needed file is larger than its queue's share.
	return v.deleteUnneededUploads(ctx, withinShare, excessBytes)
}

// deleteUnneededUploads deletes uploads that have already been read, until excessBytes are freed.
func (v validator) deleteUnneededUploads(ctx context.Context, uploads []*upload, excessBytes int64) error {
	for _, u := range uploads {
		if excessBytes <= 0 {
			break
		}
		needed, err := v.mayBeNeeded(ctx, u, uploadGrace)
		if err != nil {
			return err
		}
		if needed {
			continue
		}
		if err := v.deleteMessages(ctx, bus.Uploads, u.parts); err != nil {
			return err
		}
		excessBytes -= u.bytes
	}
	return nil
}

// listUploads returns the stored uploads, in the order of their first parts.
func (v validator) listUploads(ctx context.Context) ([]*upload, error) {
	lastSeq, err := v.Bus.LastSeq(ctx, bus.Uploads)
	if err != nil {
		return nil, err
	}
	type uploadKey struct{ queue, name string }
	var uploads []*upload
	byKey := map[uploadKey]*upload{}
	err = bus.Walk{Through: lastSeq, HeadersOnly: true}.Over(ctx, v.Bus.Stream(bus.Uploads), func(part bus.Entry) error {
		key := uploadKey{queue: queueOf(part), name: part.Token(queueToken + 1)}
		u := byKey[key]
		if u == nil {
			u = &upload{queue: key.queue}
			byKey[key] = u
			uploads = append(uploads, u)
		}
		u.bytes += part.Bytes
		u.parts = append(u.parts, part)
		return nil
	})
	return uploads, err
}

// mayBeNeeded reports whether an upload may still be in progress, or its submission may still wait to be checked.
func (v validator) mayBeNeeded(ctx context.Context, u *upload, grace time.Duration) (bool, error) {
	if u.bytes > maxUploadBytes {
		return false, nil
	}
	lastPart := u.parts[len(u.parts)-1]
	if time.Since(lastPart.Stored) < grace {
		return true, nil
	}
	_, queueHasUnchecked, err := v.Bus.Oldest(ctx, bus.Submissions, events.SubmitSubject(u.queue))
	return queueHasUnchecked, err
}
