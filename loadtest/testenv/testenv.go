// Package testenv runs an installation of Muster as real processes on loopback: three NATS servers
// with production settings, and replicas of each service that reach NATS through proxies.
// It can also run the testbed's Kubernetes and Slurm for the installation to use.
//
// A process that ends without being told to fails the run. No process outlives the load test,
// even if the load test is killed.
package testenv

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/loadtest/wait"
)

// Services are the services that an [Env] runs. That is all but advise, which would have nothing to do, and slurm; see [Options.Slurm].
var Services = []string{"validate", "assemble", "place", "bind", "observe", "preempt", "failure", "gateway"}

// NATS is the [Process.Service] of a NATS server.
const NATS = "nats"

// The folders and files in [Options.Dir].
const (
	logsDir    = "logs"
	membersDir = "members"
	configFile = "muster.yaml"
	ledgerFile = "ledger"
)

// Options say what to run.
type Options struct {
	// Dir is the folder for the logs and the stores. It must be empty.
	Dir string
	// Muster is the path of the muster binary.
	Muster string
	// Config is the text of Muster's configuration. It must set neither replicas nor storage.
	Config string
	// Gangs estimates how many gangs will be submitted. Storage is sized to keep all their events,
	// and their simulated attempts uncompressed.
	Gangs int
	// Replicas is the number of processes of each service.
	Replicas int
	// Slurm runs the service slurm in place of place.
	Slurm bool
}

// Env is a running installation.
type Env struct {
	Servers  []*Process
	Replicas []*Process
	// JS is connected to the servers directly, through no proxy.
	JS jetstream.JetStream

	dir string
	// token is the credential for NATS, for the servers' routes, and for every process's metrics.
	token       string
	serverAddrs []string
	// fail ends the context that [Run] passes on, with the error as its cause.
	fail   context.CancelCauseFunc
	reaper *Reaper
	ports  portAllocator
	conns  []*nats.Conn
}

// BuildMuster compiles muster from the checkout that holds the working directory.
func BuildMuster(ctx context.Context, binary string) error {
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", binary, "github.com/muster-scheduler/muster/cmd/muster")
	output, err := build.CombinedOutput()
	if err != nil {
		return fmt.Errorf("build muster: %w; run this in Muster's checkout, or pass --muster\n%s", err, output)
	}
	return nil
}

// Run starts an installation, calls use once every process is ready, and then stops the installation.
// If a process ends by itself, use's context ends, and Run's error names the process.
func Run(ctx context.Context, options Options, use func(context.Context, *Env) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	env := &Env{dir: options.Dir, token: rand.Text(), fail: fail}
	defer env.close()

	if err := env.prepare(options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if err := env.start(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	err := use(ctx, env)
	return cmp.Or(context.Cause(ctx), err)
}

// prepare writes the configuration and defines the servers and the replicas, without starting them.
func (e *Env) prepare(options Options) error {
	if err := os.MkdirAll(e.path(logsDir), 0o700); err != nil {
		return err
	}
	reaper, err := StartReaper(e.path(membersDir))
	if err != nil {
		return err
	}
	e.reaper = reaper
	if err := e.addServers(); err != nil {
		return err
	}
	storageMiB := 1024 + options.Gangs/5
	config := fmt.Appendf(nil, "%sreplicas: %d\nstorage: %dMi\n", options.Config, serverCount, storageMiB)
	if err := os.WriteFile(e.path(configFile), config, 0o600); err != nil {
		return err
	}
	for _, service := range Services {
		if service == "place" && options.Slurm {
			service = "slurm"
		}
		for index := range options.Replicas {
			if err := e.addReplica(options.Muster, service, index); err != nil {
				return err
			}
		}
	}
	return nil
}

// start starts all processes together, as in a new deployment. So the services meet a NATS cluster that has no leader yet.
func (e *Env) start(ctx context.Context) error {
	for _, process := range e.Processes() {
		if err := process.Start(); err != nil {
			return err
		}
	}
	if err := AwaitReady(ctx, e.Processes()...); err != nil {
		return err
	}
	conn, err := e.Connect()
	if err != nil {
		return err
	}
	e.JS, err = jetstream.New(conn)
	return err
}

func (e *Env) addReplica(binary, service string, index int) error {
	replica, err := e.newProcess(service, index)
	if err != nil {
		return err
	}
	replica.Proxy = newProxy()
	e.Replicas = append(e.Replicas, replica)

	var urls []string
	for _, serverAddr := range e.serverAddrs {
		proxyAddr, err := replica.Proxy.listen(serverAddr)
		if err != nil {
			return err
		}
		urls = append(urls, "nats://"+e.token+"@"+proxyAddr)
	}
	replica.command = []string{
		binary, "serve", service,
		"--config", e.path(configFile),
		"--data", e.path(membersDir),
		"--metrics-addr", replica.metricsAddr,
		"--wait", wait.Limit.String(),
		"--allow-local-processes",
	}
	// Dozens of processes share the host, and idle threads that spin for work would take much of its CPU.
	maxProcs := cmp.Or(os.Getenv("GOMAXPROCS"), "1")
	replica.environ = append(replica.environ, "NATS_URL="+strings.Join(urls, ","), "GOMAXPROCS="+maxProcs)
	return nil
}

// Connect returns a new connection that passes through no proxy. It is closed when the installation stops.
func (e *Env) Connect() (*nats.Conn, error) {
	var urls []string
	for _, addr := range e.serverAddrs {
		urls = append(urls, "nats://"+addr)
	}
	conn, err := nats.Connect(strings.Join(urls, ","), nats.Token(e.token), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond))
	if err != nil {
		return nil, err
	}
	e.conns = append(e.conns, conn)
	return conn, nil
}

// Processes returns the servers, and then the replicas.
func (e *Env) Processes() []*Process { return slices.Concat(e.Servers, e.Replicas) }

// ProcessesOf returns the replicas of a service, or the servers for [NATS].
func (e *Env) ProcessesOf(service string) []*Process {
	return slices.DeleteFunc(e.Processes(), func(process *Process) bool { return process.Service != service })
}

// LedgerPath is a file to which local members may append.
func (e *Env) LedgerPath() string { return e.path(ledgerFile) }

func (e *Env) path(parts ...string) string { return filepath.Join(e.dir, filepath.Join(parts...)) }

func (e *Env) close() {
	for _, conn := range e.conns {
		conn.Close()
	}
	for _, process := range slices.Backward(e.Processes()) {
		process.Kill()
		if process.Proxy != nil {
			process.Proxy.close()
		}
	}
	if e.reaper != nil {
		e.reaper.Reap()
	}
}
