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

// The floor is a gang's life with no encoding or logic. Each transition is a consume, a get,
// a compare-and-set, a publish and an acknowledgement.
const (
	transitions           = 7
	recordSize, eventSize = 1200, 600
	// handlers is how many messages each transition takes at once, as a service's consumer does.
	handlers = 16
)

var floorRecord, floorEvent = make([]byte, recordSize), make([]byte, eventSize)

func floorSubject(step int, gang string) string { return fmt.Sprintf("floor.%d.%s", step, gang) }

func gangOf(subject string) string { return subject[strings.LastIndex(subject, ".")+1:] }

// onFloor runs the transitions for as long as measure takes.
func (s *servers) onFloor(ctx context.Context, measure func(*pipeline) error) error {
	js, err := s.jetStream()
	if err != nil {
		return err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "FLOOR", Subjects: []string{"floor.>"}, Replicas: s.count()})
	if err != nil {
		return err
	}
	records, err := floorBucket(ctx, js, s.count())
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	for step := range transitions {
		consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: fmt.Sprint("step", step), FilterSubject: floorSubject(step, "*")})
		if err != nil {
			return err
		}
		messages, err := consumer.Messages()
		if err != nil {
			return err
		}
		defer messages.Stop()
		for range handlers {
			running.Go(func() {
				for msg, err := messages.Next(); err == nil; msg, err = messages.Next() {
					if transition(ctx, js, records, step, gangOf(msg.Subject())) == nil {
						_ = msg.Ack() // or it comes again
					} else {
						_ = msg.Nak()
					}
				}
			})
		}
	}
	load, err := s.jetStream()
	if err != nil {
		return err
	}
	last := floorSubject(transitions, "*")
	return measure(&pipeline{js: load, ends: last, timed: last,
		submission: func(number int) (string, []byte) { return floorSubject(0, strconv.Itoa(number)), floorEvent },
		number:     func(msg *nats.Msg) int { number, _ := strconv.Atoi(gangOf(msg.Subject)); return number },
	})
}

// floorBucket is read from its leader if it has replicas, whose stale values would slow the floor down.
func floorBucket(ctx context.Context, js jetstream.JetStream, replicas int) (jetstream.KeyValue, error) {
	records, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "FLOOR", Replicas: replicas})
	if err != nil || replicas == 1 {
		return records, err
	}
	stream, err := js.Stream(ctx, "KV_FLOOR")
	if err != nil {
		return nil, err
	}
	settings := stream.CachedInfo().Config
	settings.AllowDirect = false
	if _, err := js.UpdateStream(ctx, settings); err != nil {
		return nil, err
	}
	return js.KeyValue(ctx, "FLOOR")
}

func transition(ctx context.Context, js jetstream.JetStream, records jetstream.KeyValue, step int, gang string) error {
	var revision uint64
	if entry, err := records.Get(ctx, gang); err == nil {
		revision = entry.Revision()
	} else if !errors.Is(err, jetstream.ErrKeyNotFound) {
		return err
	}
	if _, err := records.Update(ctx, gang, floorRecord, revision); err != nil {
		return err
	}
	_, err := js.Publish(ctx, floorSubject(step+1, gang), floorEvent)
	return err
}

func (s *servers) jetStream() (jetstream.JetStream, error) {
	nc, err := s.connect()
	if err != nil {
		return nil, err
	}
	return jetstream.New(nc)
}
