package speed

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/config"
)

const (
	nodes, rackSize = 10_240, 64
	gangSize        = 8
	queues          = 8
)

// Each member fills a node.
const gangFile = `name: g%d
topology: {%s}
roles:
  - name: worker
    count: %d
    image: train:1
    command: [torchrun, train.py]
    resources: {cpu: 90, memory: 900Gi, nvidia.com/gpu: 8}
    annotations: {muster.dev/simulated-duration: %s}
`

func submission(size int, duration string) func(int) (string, []byte) {
	topology := ""
	if size <= rackSize {
		topology = "required: rack"
	}
	return func(number int) (string, []byte) {
		return events.SubmitSubject(fmt.Sprint("team-", number%queues)), fmt.Appendf(nil, gangFile, number, topology, size, duration)
	}
}

// onMuster runs every service, over a simulated cluster, for as long as measure takes.
func (r *run) onMuster(ctx context.Context, nodes int, measure func(*pipeline) error) error {
	return r.onServers(ctx, func(s *servers) error {
		text := fmt.Sprintf("replicas: %d\nstorage: 16Gi\npools: [{name: default, topology: [rack]}]\nclusters: [{name: main, simulated: {nodes: [", len(s.all))
		for rack := range nodes / rackSize {
			text += fmt.Sprintf("\n{name: r%d, count: %d, labels: {rack: r%[1]d}, resources: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}},", rack, rackSize)
		}
		settings, err := config.Parse("speed", []byte(text+"]}}]"))
		if err != nil {
			return err
		}
		nc, err := s.connect()
		if err != nil {
			return err
		}
		services, err := app.Open(ctx, nc, app.Options{Config: settings, Data: s.dir, Holder: "speed", Log: quiet})
		if err != nil {
			return err
		}
		defer services.Close()
		if err := services.Start(ctx, app.Services()...); err != nil {
			return err
		}
		p := &pipeline{submission: submission(gangSize, "0s"), ends: events.Subject("", "", events.Succeeded), timed: events.Subject("", "", events.Bound), number: numberOf}
		if p.js, err = s.jetStream(); err != nil {
			return err
		}
		// Once a gang has run, every owner has its lease and its nodes.
		if _, err := p.flatOut(ctx, 1, p.ends); err != nil {
			return err
		}
		return measure(p)
	})
}

func numberOf(msg *nats.Msg) int {
	if e, err := events.Decode(msg.Data); err == nil && e.Gang != nil {
		number, _ := strconv.Atoi(strings.TrimPrefix(e.Gang.Name, "g")) // the names are ours
		return number
	}
	return -1
}
