package speed

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// floorName is the name of both the floor's stream and its bucket.
	floorName = "FLOOR"
	// floorSteps is the number of transitions in a gang's life.
	floorSteps = 7
	// handlersPerStep is how many messages each step handles at once, as a service's consumer does.
	handlersPerStep = 16
)

// These have the sizes of a typical record and a typical event.
var (
	floorRecord = make([]byte, 1200)
	floorEvent  = make([]byte, 600)
)

// floor imitates a gang's life with no encoding and no logic. Each step consumes a message, gets the gang's record,
// writes it by compare-and-set, publishes the next step's message, and acknowledges its own.
type floor struct {
	js       jetstream.JetStream
	stream   jetstream.Stream
	records  jetstream.KeyValue
	steps    []jetstream.MessagesContext
	handlers sync.WaitGroup
}

// withFloor runs the floor on the servers while use runs.
func (s *servers) withFloor(ctx context.Context, use func(*pipeline) error) error {
	floor, err := s.createFloor(ctx)
	if err != nil {
		return err
	}
	defer floor.stop()
	for step := range floorSteps {
		if err := floor.startStep(ctx, step); err != nil {
			return err
		}
	}
	loadJS, err := s.connectJetStream()
	if err != nil {
		return err
	}
	lastSubject := floorSubject(floorSteps, "*")
	return use(&pipeline{
		js:           loadJS,
		submission:   floorSubmission,
		endSubject:   lastSubject,
		timedSubject: lastSubject,
		gangNumber:   floorGangNumber,
	})
}

func (s *servers) createFloor(ctx context.Context) (*floor, error) {
	js, err := s.connectJetStream()
	if err != nil {
		return nil, err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: floorName, Subjects: []string{"floor.>"}, Replicas: s.count()})
	if err != nil {
		return nil, err
	}
	records, err := createFloorBucket(ctx, js, s.count())
	if err != nil {
		return nil, err
	}
	return &floor{js: js, stream: stream, records: records}, nil
}

// createFloorBucket makes a replicated bucket answer from its leader. A replica's stale values would fail
// the compare-and-set, and so slow the floor down.
func createFloorBucket(ctx context.Context, js jetstream.JetStream, replicas int) (jetstream.KeyValue, error) {
	records, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: floorName, Replicas: replicas})
	if err != nil {
		return nil, err
	}
	if replicas == 1 {
		return records, nil
	}
	stream, err := js.Stream(ctx, "KV_"+floorName)
	if err != nil {
		return nil, err
	}
	settings := stream.CachedInfo().Config
	settings.AllowDirect = false
	if _, err := js.UpdateStream(ctx, settings); err != nil {
		return nil, err
	}
	return js.KeyValue(ctx, floorName)
}

func (f *floor) startStep(ctx context.Context, step int) error {
	settings := jetstream.ConsumerConfig{Durable: fmt.Sprint("step", step), FilterSubject: floorSubject(step, "*")}
	consumer, err := f.stream.CreateConsumer(ctx, settings)
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	f.steps = append(f.steps, messages)
	for range handlersPerStep {
		f.handlers.Go(func() { f.handle(ctx, step, messages) })
	}
	return nil
}

// handle handles a step's messages until the floor is stopped. A message whose acknowledgement fails is delivered again.
func (f *floor) handle(ctx context.Context, step int, messages jetstream.MessagesContext) {
	for {
		msg, err := messages.Next()
		if err != nil {
			return
		}
		if err := f.advance(ctx, step, floorGang(msg.Subject())); err != nil {
			_ = msg.Nak()
			continue
		}
		_ = msg.Ack()
	}
}

func (f *floor) advance(ctx context.Context, step int, gang string) error {
	revision, err := f.revisionOf(ctx, gang)
	if err != nil {
		return err
	}
	if _, err := f.records.Update(ctx, gang, floorRecord, revision); err != nil {
		return err
	}
	_, err = f.js.Publish(ctx, floorSubject(step+1, gang), floorEvent)
	return err
}

// revisionOf returns 0 for a gang that has no record yet.
func (f *floor) revisionOf(ctx context.Context, gang string) (uint64, error) {
	entry, err := f.records.Get(ctx, gang)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return entry.Revision(), nil
}

func (f *floor) stop() {
	for _, messages := range f.steps {
		messages.Stop()
	}
	f.handlers.Wait()
}

// floorSubject is the subject of a gang's message for a step. A gang's name is its number.
func floorSubject(step int, gang string) string { return fmt.Sprintf("floor.%d.%s", step, gang) }

func floorGang(subject string) string { return subject[strings.LastIndex(subject, ".")+1:] }

func floorSubmission(number int) (subject string, body []byte) {
	return floorSubject(0, strconv.Itoa(number)), floorEvent
}

func floorGangNumber(msg *nats.Msg) int {
	number, _ := strconv.Atoi(floorGang(msg.Subject)) // floorSubmission wrote the number.
	return number
}
