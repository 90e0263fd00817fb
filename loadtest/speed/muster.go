package speed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/procfs"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/loadtest/rig"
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
func (r *run) onMuster(ctx context.Context, serve host, nodes int, measure func(*pipeline) error) error {
	return r.onServers(ctx, func(s *servers) (err error) {
		text := fmt.Appendf(nil, "replicas: %d\nstorage: 16Gi\npools: [{name: default, topology: [rack]}]\nclusters: [{name: main, simulated: {nodes: [", s.count())
		for rack := range nodes / rackSize {
			text = fmt.Appendf(text, "\n{name: r%d, count: %d, labels: {rack: r%[1]d}, resources: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}},", rack, rackSize)
		}
		p := &pipeline{submission: submission(gangSize, "0s"), ends: events.Subject("", "", events.Succeeded), timed: events.Subject("", "", events.Bound), number: numberOf}
		p.js, err = s.jetStream()
		if err != nil {
			return err
		}
		stop, err := serve(ctx, s, p, append(text, "]}}]"...))
		if err != nil {
			return err
		}
		defer stop()
		// Once a gang has run, every owner has its lease and its nodes.
		if _, err := p.flatOut(ctx, 1, p.ends); err != nil {
			return err
		}
		return measure(p)
	})
}

// host starts every service.
type host func(ctx context.Context, s *servers, p *pipeline, configuration []byte) (stop func(), err error)

func inProcess(ctx context.Context, s *servers, _ *pipeline, configuration []byte) (func(), error) {
	settings, err := config.Parse("speed", configuration)
	if err != nil {
		return nil, err
	}
	nc, err := s.connect()
	if err != nil {
		return nil, err
	}
	services, err := app.Open(ctx, nc, app.Options{Config: settings, Data: s.dir, Holder: "speed", Log: quiet})
	if err != nil {
		return nil, err
	}
	if err := services.Start(ctx, app.Services()...); err != nil {
		services.Close()
		return nil, err
	}
	return services.Close, nil
}

// apart has them in a process of their own, so that their memory can be told from that of NATS.
func (r *run) apart(ctx context.Context, s *servers, p *pipeline, configuration []byte) (stop func(), err error) {
	file := filepath.Join(s.dir, "muster.yaml")
	if err := os.WriteFile(file, configuration, 0o600); err != nil {
		return nil, err
	}
	guard, err := rig.StartGuard(filepath.Join(s.dir, "data"))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(r.muster, "serve", "all", "--config", file, "--data", filepath.Join(s.dir, "data"), "--log-level", "error")
	cmd.Env = []string{"HOME=" + s.dir, "NATS_URL=nats://" + s.token + "@" + s.first().Addr().String()}
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, guard.Group()
	stop = func() {
		guard.Release()
		_ = cmd.Wait() // the guard has killed it
	}
	var process procfs.Proc
	err = cmd.Start()
	if err == nil {
		process, err = procfs.NewProc(cmd.Process.Pid)
	}
	p.apart = &process
	if err == nil {
		err = rig.Await(ctx, "the services to start", p.ask)
	}
	if err != nil {
		stop()
	}
	return stop, err
}

// ask has gateway bring its index up to date.
func (p *pipeline) ask(ctx context.Context) error {
	_, err := query.Queues.Ask(ctx, p.js.Conn(), query.AllQueues, query.PageRequest{}, rig.Patience)
	return err
}

func numberOf(msg *nats.Msg) int {
	if e, err := events.Decode(msg.Data); err == nil && e.Gang != nil {
		number, _ := strconv.Atoi(strings.TrimPrefix(e.Gang.Name, "g")) // the names are ours
		return number
	}
	return -1
}
