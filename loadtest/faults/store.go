package faults

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/loadtest/rig"
)

const (
	// headroom is how far above its contents a bucket's limit is set. NATS drops
	// what is over a lowered limit, so it is more than can arrive meanwhile.
	headroom = 8 << 20
	// errCodeStoreFailed is how NATS refuses a message for want of room.
	errCodeStoreFailed jetstream.ErrorCode = 10077
)

// fillStore writes ballast to a bucket until NATS refuses even a few bytes. The limit is
// lowered first, or that would take gigabytes. Then both are undone.
func (in *Injector) fillStore(ctx context.Context, b *blow) error {
	in.filling.Lock()
	defer in.filling.Unlock()
	bucket := pick(b.random, []string{rig.LiveBucket, "MUSTER_FINISHED", "MUSTER_INTAKE"})
	ballast := "$KV." + bucket + ".ballast."
	js := in.Rig.JS
	b.strike(bucket)

	var stream jetstream.Stream
	if err := rig.Await(ctx, bucket, func(ctx context.Context) (err error) {
		stream, err = js.Stream(ctx, "KV_"+bucket)
		return err
	}); err != nil {
		return err
	}
	original := stream.CachedInfo().Config
	if err := rig.Await(ctx, "a lower limit", func(ctx context.Context) error {
		info, err := stream.Info(ctx)
		if err != nil {
			return err
		}
		lowered := original
		lowered.MaxBytes = min(original.MaxBytes, int64(info.State.Bytes)+headroom)
		_, err = js.UpdateStream(ctx, lowered)
		return err
	}); err != nil {
		return err
	}
	size := 512 << 10
	if err := rig.Await(ctx, "the bucket to fill", func(ctx context.Context) error {
		for size > 0 {
			_, err := js.Publish(ctx, ballast+rand.Text(), make([]byte, size))
			if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errCodeStoreFailed {
				size /= 4
			} else if err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	b.wait(ctx)
	return rig.Await(ctx, "room to be made", func(ctx context.Context) error {
		if _, err := js.UpdateStream(ctx, original); err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSubject(ballast+">"))
	})
}
