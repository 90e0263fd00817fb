package faults

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// headroom is how far above a bucket's contents its lowered limit is set. NATS drops whatever is
	// over a lowered limit, so this must be more than can arrive between reading the size and setting the limit.
	headroom       = 8 << 20
	largestBallast = 512 << 10
	// errCodeStoreFailed is how NATS refuses a message for lack of space.
	errCodeStoreFailed jetstream.ErrorCode = 10077
)

var fillableBuckets = []string{testenv.LiveBucket, "MUSTER_FINISHED", "MUSTER_INTAKE"}

// fillStore writes ballast to a bucket until NATS refuses even a few bytes. It lowers the bucket's limit first,
// since filling it would otherwise take gigabytes. Afterwards it restores the limit and removes the ballast.
func (in *injection) fillStore(ctx context.Context) error {
	in.fillStoreMu.Lock()
	defer in.fillStoreMu.Unlock()
	bucket := pick(in.random, fillableBuckets)
	in.begin(bucket)

	stream, err := wait.ForValue(ctx, bucket, func(ctx context.Context) (jetstream.Stream, error) {
		return in.Env.JS.Stream(ctx, "KV_"+bucket)
	})
	if err != nil {
		return err
	}
	filler := &bucketFiller{
		js:             in.Env.JS,
		stream:         stream,
		originalConfig: stream.CachedInfo().Config,
		ballastPrefix:  "$KV." + bucket + ".ballast.",
		ballastSize:    largestBallast,
	}
	if err := wait.For(ctx, "a lower limit", filler.lowerLimit); err != nil {
		return err
	}
	if err := wait.For(ctx, "the bucket to fill", filler.fill); err != nil {
		return err
	}
	in.hold(ctx)
	return wait.For(ctx, "room to be made", filler.undo)
}

// bucketFiller has the steps of fillStore. Each is safe to call again after an error.
type bucketFiller struct {
	js             jetstream.JetStream
	stream         jetstream.Stream
	originalConfig jetstream.StreamConfig
	ballastPrefix  string
	// ballastSize is the size of the next write. It shrinks each time that NATS refuses a write.
	ballastSize int
}

func (f *bucketFiller) lowerLimit(ctx context.Context) error {
	info, err := f.stream.Info(ctx)
	if err != nil {
		return err
	}
	lowered := f.originalConfig
	lowered.MaxBytes = min(f.originalConfig.MaxBytes, int64(info.State.Bytes)+headroom)
	_, err = f.js.UpdateStream(ctx, lowered)
	return err
}

func (f *bucketFiller) fill(ctx context.Context) error {
	for f.ballastSize > 0 {
		_, err := f.js.Publish(ctx, f.ballastPrefix+rand.Text(), make([]byte, f.ballastSize))
		if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok && apiErr.ErrorCode == errCodeStoreFailed {
			f.ballastSize /= 4
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *bucketFiller) undo(ctx context.Context) error {
	if _, err := f.js.UpdateStream(ctx, f.originalConfig); err != nil {
		return err
	}
	return f.stream.Purge(ctx, jetstream.WithPurgeSubject(f.ballastPrefix+">"))
}
