package validate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
)

// Clients publish straight to three streams, in which NATS can limit a queue's messages but not its bytes.
// So once one of them is three quarters full, the queues that hold the most give up enough to bring it to half.
func (v validator) trimLoops() []service.Loop {
	var loops []service.Loop
	for stream, trim := range map[string]func(context.Context, bus.Usage, int64) error{
		bus.Submissions: v.trimSubmissions, bus.Uploads: v.trimUploads, bus.Requests: v.trimRequests,
	} {
		trimmer := &bus.Trimmer{Bus: v.Bus, Stream: stream, High: 0.75, Low: 0.5, Trim: trim}
		loops = append(loops, trimmer.Keep)
	}
	return loops
}

// parallelism is how many messages are read or removed at once.
const parallelism = 16

// queueOf reads the subject of a submission, an upload or a request.
func queueOf(e bus.Entry) string { return e.Token(2) }

// beyondTheirParts returns the newest entries of the queues that hold too much. Each queue keeps its oldest.
func beyondTheirParts(entries []bus.Entry, excess int64) []bus.Entry {
	held := heldByQueue(entries)
	cuts := bus.FairExcess(held, excess)
	var beyond []bus.Entry
	for _, e := range slices.Backward(entries) {
		if queue := queueOf(e); cuts[queue] > 0 && held[queue] > e.Bytes {
			beyond = append(beyond, e)
			cuts[queue] -= e.Bytes
			held[queue] -= e.Bytes
		}
	}
	return beyond
}

func heldByQueue(entries []bus.Entry) map[string]int64 {
	held := map[string]int64{}
	for _, e := range entries {
		held[queueOf(e)] += e.Bytes
	}
	return held
}

func inParallel(entries []bus.Entry, do func(bus.Entry) error) error {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, e := range entries {
		group.Go(func() error { return do(e) })
	}
	return group.Wait()
}

// remove takes no error from a message that its consumer has finished with meanwhile.
func (v validator) remove(ctx context.Context, stream string, entries []bus.Entry) error {
	return inParallel(entries, func(e bus.Entry) error {
		if err := v.Bus.Stream(stream).DeleteMsg(ctx, e.Seq); !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return err
		}
		return nil
	})
}

// trimSubmissions rejects before it removes, so each still gets its verdict. They are
// removed together, so that the flood does not take back the room as fast as it comes.
func (v validator) trimSubmissions(ctx context.Context, _ bus.Usage, excess int64) error {
	entries, err := v.Bus.Waiting(ctx, bus.Submissions)
	if err != nil {
		return err
	}
	beyond := beyondTheirParts(entries, excess)
	if err := inParallel(beyond, func(e bus.Entry) error { return v.turnAway(ctx, e) }); err != nil {
		return err
	}
	return v.remove(ctx, bus.Submissions, beyond)
}

// turnAway may race with the submission's handler. Then the first decision stands.
func (v validator) turnAway(ctx context.Context, e bus.Entry) error {
	m, found, err := v.Bus.Next(ctx, bus.Submissions, ">", e.Seq-1)
	if err != nil || !found || m.Seq != e.Seq {
		return err
	}
	s := identify(m)
	decoded, _ := events.DecodeSubmission(m.Header, m.Body) // it is rejected in any case
	s.Traceparent = decoded.Traceparent
	var verdict events.Verdict
	intake.Refuse(&verdict, fmt.Sprintf("queue %.63s has used its part of %s, where submissions wait to be checked; "+
		"submit the file again once earlier ones have their verdicts, or have an operator raise storage", queueOf(e), bus.Submissions))
	return v.reject(ctx, s, verdict)
}

// An upload may be under way for so long after a part. A client that finds no room for the next waits for 10 seconds.
const (
	uploadGrace        = 5 * time.Second
	blockedUploadGrace = 15 * time.Second
)

// upload is the parts of one job file.
type upload struct {
	queue string
	bytes int64
	parts []bus.Entry
}

// trimUploads removes whole uploads, oldest first, since most have been read long ago.
func (v validator) trimUploads(ctx context.Context, _ bus.Usage, excess int64) error {
	uploads, err := v.listUploads(ctx)
	if err != nil {
		return err
	}
	held, newest := map[string]int64{}, map[string]*upload{}
	for _, u := range uploads {
		held[u.queue] += u.bytes
		newest[u.queue] = u
	}
	cuts := bus.FairExcess(held, excess)
	var others []*upload
	for _, u := range uploads {
		if cuts[u.queue] <= 0 {
			others = append(others, u)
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
		if err := v.remove(ctx, bus.Uploads, u.parts); err != nil {
			return err
		}
		cuts[u.queue] -= u.bytes
		excess -= u.bytes
	}
	return v.removeUnneeded(ctx, others, excess)
}

// removeUnneeded makes room for one file that is larger than its queue's part, from the uploads that have been read.
func (v validator) removeUnneeded(ctx context.Context, uploads []*upload, excess int64) error {
	for _, u := range uploads {
		if excess <= 0 {
			break
		}
		needed, err := v.mayBeNeeded(ctx, u, uploadGrace)
		if err == nil && !needed {
			err = v.remove(ctx, bus.Uploads, u.parts)
			excess -= u.bytes
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v validator) listUploads(ctx context.Context) ([]*upload, error) {
	through, err := v.Bus.LastSeq(ctx, bus.Uploads)
	if err != nil {
		return nil, err
	}
	var uploads []*upload
	byName := map[[2]string]*upload{}
	err = bus.Walk{Through: through, HeadersOnly: true}.Over(ctx, v.Bus.Stream(bus.Uploads), func(e bus.Entry) error {
		name := [2]string{queueOf(e), e.Token(3)}
		if byName[name] == nil {
			byName[name] = &upload{queue: queueOf(e)}
			uploads = append(uploads, byName[name])
		}
		byName[name].bytes += e.Bytes
		byName[name].parts = append(byName[name].parts, e)
		return nil
	})
	return uploads, err
}

// mayBeNeeded reports whether the upload may be under way, or its submission still unchecked.
func (v validator) mayBeNeeded(ctx context.Context, u *upload, grace time.Duration) (bool, error) {
	if u.bytes > events.MaxFileSize+events.MaxFileSize/16 {
		return false, nil
	}
	if time.Since(u.parts[len(u.parts)-1].Stored) < grace {
		return true, nil
	}
	_, unchecked, err := v.Bus.Oldest(ctx, bus.Submissions, events.SubmitSubject(u.queue))
	return unchecked, err
}

// trimRequests removes those that would do nothing. If that is not enough, the queues that hold
// the most lose their newest preemptions. A live gang's cancel is never lost.
func (v validator) trimRequests(ctx context.Context, _ bus.Usage, excess int64) error {
	entries, err := v.Bus.Waiting(ctx, bus.Requests)
	if err != nil {
		return err
	}
	live, err := v.Gangs.LiveGangs(ctx)
	if err != nil {
		return err
	}
	var useless, useful []bus.Entry
	cancelled := map[string]bool{}
	for _, e := range entries {
		ref, err := service.Requested(e.Message)
		if err != nil || !live[ref] || cancelled[ref.ID] {
			useless = append(useless, e)
			excess -= e.Bytes
			continue
		}
		useful = append(useful, e)
		cancelled[ref.ID] = isCancel(e)
	}
	if err := v.remove(ctx, bus.Requests, useless); err != nil || excess <= 0 {
		return err
	}
	return inParallel(beyondTheirParts(useful, excess), func(e bus.Entry) error { return v.shed(ctx, e) })
}

func isCancel(e bus.Entry) bool { return e.Subject == events.CancelSubject(e.Token(2), e.Token(3)) }

// bareRequest is more than a request with no body takes.
const bareRequest = 256

// shed drops a preemption. A cancel's body means nothing, so one that has a body is stored again without it.
func (v validator) shed(ctx context.Context, e bus.Entry) error {
	switch {
	case !isCancel(e):
		v.Log.Warn("dropping a preemption, because its queue has used its part of the stream", "subject", e.Subject, "stream", bus.Requests)
	case e.Bytes <= bareRequest:
		return nil
	default:
		if _, err := v.Bus.JetStream().Publish(ctx, e.Subject, nil); err != nil {
			return err
		}
	}
	return v.remove(ctx, bus.Requests, []bus.Entry{e})
}
