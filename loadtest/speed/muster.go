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
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	defaultNodes    = 10_240
	rackSize        = 64
	defaultGangSize = 8
	queueCount      = 8
)

// gangFile is a job file in which each member fills a node.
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

// musterSubmission submits gangs whose members run for the duration. A gang that fits in a rack must keep to one.
func musterSubmission(size int, duration string) submissionFunc {
	topology := ""
	if size <= rackSize {
		topology = "required: rack"
	}
	return func(number int) (string, []byte) {
		queue := fmt.Sprint("team-", number%queueCount)
		return events.SubmitSubject(queue), fmt.Appendf(nil, gangFile, number, topology, size, duration)
	}
}

// musterGangNumber returns -1 for a message that is not a gang's event.
func musterGangNumber(msg *nats.Msg) int {
	event, err := events.Decode(msg.Data)
	if err != nil || event.Gang == nil {
		return -1
	}
	number, _ := strconv.Atoi(strings.TrimPrefix(event.Gang.Name, "g")) // musterSubmission wrote the name.
	return number
}

// musterConfig returns a configuration with one simulated cluster.
func musterConfig(replicas, nodes int) []byte {
	text := fmt.Appendf(nil, "replicas: %d\nstorage: 16Gi\npools: [{name: default, topology: [rack]}]\n", replicas)
	text = append(text, "clusters: [{name: main, simulated: {nodes: ["...)
	for rack := range nodes / rackSize {
		text = fmt.Appendf(text, "\n{name: r%d, count: %d, labels: {rack: r%[1]d}, resources: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}},",
			rack, rackSize)
	}
	return append(text, "]}}]"...)
}

// runningServices are all of Muster's services, wherever they run.
type runningServices struct {
	// process is nil if the services run in this process.
	process *procfs.Proc
	stop    func()
}

// startServicesFunc starts all services, with a configuration, on the servers.
type startServicesFunc func(ctx context.Context, natsServers *servers, configText []byte) (runningServices, error)

// withMuster runs Muster in this process, on new servers and with the default number of nodes, while use runs.
func (b *benchmark) withMuster(ctx context.Context, use func(*pipeline) error) error {
	return b.withServices(ctx, startInProcess, defaultNodes, use)
}

// withServices runs Muster on new servers while use runs.
func (b *benchmark) withServices(ctx context.Context, start startServicesFunc, nodes int, use func(*pipeline) error) error {
	return b.withServers(ctx, func(natsServers *servers) error {
		js, err := natsServers.connectJetStream()
		if err != nil {
			return err
		}
		services, err := start(ctx, natsServers, musterConfig(natsServers.count(), nodes))
		if err != nil {
			return err
		}
		defer services.stop()
		muster := &pipeline{
			js:              js,
			submission:      musterSubmission(defaultGangSize, "0s"),
			endSubject:      events.Subject("", "", events.Succeeded),
			timedSubject:    events.Subject("", "", events.Bound),
			gangNumber:      musterGangNumber,
			servicesProcess: services.process,
		}
		if err := muster.warmUp(ctx); err != nil {
			return err
		}
		return use(muster)
	})
}

// warmUp runs one gang, after which every owner has its lease and its nodes.
func (p *pipeline) warmUp(ctx context.Context) error {
	// A subprocess that has just started may not have created the streams yet.
	if p.servicesProcess != nil {
		if err := wait.For(ctx, "the services to start", p.queryQueues); err != nil {
			return err
		}
	}
	_, err := p.submitAtFullRate(ctx, 1, p.endSubject)
	return err
}

// queryQueues asks gateway a question, which makes gateway bring its index up to date.
func (p *pipeline) queryQueues(ctx context.Context) error {
	_, err := query.Queues.Ask(ctx, p.js.Conn(), query.AllQueues, query.PageRequest{}, wait.Limit)
	return err
}

func startInProcess(ctx context.Context, natsServers *servers, configText []byte) (runningServices, error) {
	settings, err := config.Parse("speed", configText)
	if err != nil {
		return runningServices{}, err
	}
	conn, err := natsServers.connect()
	if err != nil {
		return runningServices{}, err
	}
	muster, err := app.Open(ctx, conn, app.Options{Config: settings, Data: natsServers.dir, Holder: "speed", Log: errorsOnlyLog})
	if err != nil {
		return runningServices{}, err
	}
	if err := muster.Start(ctx, app.Services()...); err != nil {
		muster.Close()
		return runningServices{}, err
	}
	return runningServices{stop: muster.Close}, nil
}

// startAsSubprocess gives the services a process of their own, so that their memory can be told from that of NATS.
func (b *benchmark) startAsSubprocess(_ context.Context, natsServers *servers, configText []byte) (runningServices, error) {
	configPath := filepath.Join(natsServers.dir, "muster.yaml")
	if err := os.WriteFile(configPath, configText, 0o600); err != nil {
		return runningServices{}, err
	}
	dataDir := filepath.Join(natsServers.dir, "data")
	reaper, err := testenv.StartReaper(dataDir)
	if err != nil {
		return runningServices{}, err
	}
	cmd := exec.Command(b.musterBinary, "serve", "all", "--config", configPath, "--data", dataDir, "--log-level", "error")
	cmd.Env = []string{"HOME=" + natsServers.dir, "NATS_URL=nats://" + natsServers.token + "@" + natsServers.first().Addr().String()}
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = reaper.ProcessGroup()
	if err := cmd.Start(); err != nil {
		reaper.Reap()
		return runningServices{}, err
	}
	stop := func() {
		reaper.Reap()
		_ = cmd.Wait() // The error only says that the reaper killed the process.
	}
	process, err := procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		stop()
		return runningServices{}, err
	}
	return runningServices{process: &process, stop: stop}, nil
}
