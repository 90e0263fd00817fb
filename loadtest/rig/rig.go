// Package rig runs an installation as real processes on loopback: three NATS servers
// with production settings, and replicas of each service behind proxies.
//
// A process that ends without being told to fails the rig. Nothing outlives the
// program, however that ends.
package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Services are all but slurm and advise, which would have nothing to do here.
var Services = []string{"validate", "assemble", "place", "bind", "observe", "preempt", "failure", "gateway"}

// NATS stands for a service's name in a NATS server's [Process].
const NATS = "nats"

// Patience bounds any wait for the installation to recover.
const Patience = 3 * time.Minute

// Options say what to run.
type Options struct {
	// Dir takes the logs and stores. It must be empty.
	Dir string
	// Muster is the binary.
	Muster string
	// Config is the configuration, less replicas and storage.
	Config string
	// Gangs is about how many will come. Storage is sized to keep all their events, and their simulated attempts uncompressed.
	Gangs int
	// Replicas is the number of processes of each service.
	Replicas int
}

// Rig is a running installation.
type Rig struct {
	Servers  []*Process
	Replicas []*Process
	// JS is connected straight to the servers.
	JS jetstream.JetStream

	dir, token string
	urls       []string
	fail       context.CancelCauseFunc
	guard      *Guard
	ports      ports
	conns      []*nats.Conn
}

// Build compiles muster from the checkout that holds the working directory.
func Build(ctx context.Context, binary string) error {
	out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/muster-scheduler/muster/cmd/muster").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build muster: %w; run this in Muster's checkout, or pass --muster\n%s", err, out)
	}
	return nil
}

// Run starts a rig, calls use once every process is ready, and stops the rig.
// If a process dies by itself, use's context ends and the error says which.
func Run(ctx context.Context, o Options, use func(context.Context, *Rig) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &Rig{dir: o.Dir, token: rand.Text(), fail: fail}
	defer r.close()
	err := r.start(ctx, o)
	if err == nil {
		err = use(ctx, r)
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (r *Rig) start(ctx context.Context, o Options) (err error) {
	if err := os.MkdirAll(r.path("logs"), 0o700); err != nil {
		return err
	}
	r.guard, err = StartGuard(r.path("members"))
	if err != nil {
		return err
	}
	servers, err := r.addServers()
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, "%sreplicas: 3\nstorage: %dMi\n", o.Config, 1024+o.Gangs/5)
	if err := os.WriteFile(r.path("muster.yaml"), config, 0o600); err != nil {
		return err
	}
	for _, service := range Services {
		for i := range o.Replicas {
			if err := r.addReplica(o.Muster, service, i, servers); err != nil {
				return err
			}
		}
	}
	// All start together, as in a new deployment, so services meet a cluster with no leader.
	for _, p := range r.Processes() {
		if err := p.Start(); err != nil {
			return err
		}
	}
	if err := AwaitReady(ctx, r.Processes()...); err != nil {
		return err
	}
	nc, err := r.Connect()
	if err == nil {
		r.JS, err = jetstream.New(nc)
	}
	return err
}

func (r *Rig) addReplica(muster, service string, i int, servers []string) error {
	p, err := r.newProcess(service, i)
	if err != nil {
		return err
	}
	r.Replicas = append(r.Replicas, p)
	p.Proxy = newProxy()
	var urls []string
	for _, server := range servers {
		addr, err := p.Proxy.listen(server)
		if err != nil {
			return err
		}
		urls = append(urls, "nats://"+r.token+"@"+addr)
	}
	p.command = []string{
		muster, "serve", service, "--config", r.path("muster.yaml"), "--data", r.path("members"),
		"--metrics-addr", p.addr, "--wait", Patience.String(), "--allow-local-processes",
	}
	// Dozens of processes share the host, and idle threads that look for work would take much of it.
	p.env = append(p.env, "NATS_URL="+strings.Join(urls, ","), "GOMAXPROCS="+cmp.Or(os.Getenv("GOMAXPROCS"), "1"))
	return nil
}

// Connect returns a new connection that passes no proxy. It is closed with the rig.
func (r *Rig) Connect() (*nats.Conn, error) {
	nc, err := nats.Connect(strings.Join(r.urls, ","), nats.Token(r.token), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond))
	if err == nil {
		r.conns = append(r.conns, nc)
	}
	return nc, err
}

// Processes are the servers, and then the replicas.
func (r *Rig) Processes() []*Process { return slices.Concat(r.Servers, r.Replicas) }

// Of returns the processes of a service, or of [NATS].
func (r *Rig) Of(service string) []*Process {
	return slices.DeleteFunc(r.Processes(), func(p *Process) bool { return p.Service != service })
}

// Ledger is a file that local members may append to.
func (r *Rig) Ledger() string { return r.path("ledger") }

func (r *Rig) path(parts ...string) string { return filepath.Join(r.dir, filepath.Join(parts...)) }

func (r *Rig) close() {
	for _, nc := range r.conns {
		nc.Close()
	}
	for _, p := range slices.Backward(r.Processes()) {
		p.Kill()
		if p.Proxy != nil {
			p.Proxy.close()
		}
	}
	if r.guard != nil {
		r.guard.Release()
	}
}

// Await tries until it succeeds, giving each try a few seconds, for up to [Patience].
func Await(ctx context.Context, what string, try func(context.Context) error) error {
	for giveUp := time.Now().Add(Patience); ; {
		once, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := try(once)
		cancel()
		switch {
		case err == nil:
			return nil
		case time.Now().After(giveUp):
			return fmt.Errorf("waited %s for %s: %w", Patience, what, err)
		case !Sleep(ctx, 200*time.Millisecond):
			return errors.Join(context.Cause(ctx), fmt.Errorf("while waiting for %s: %w", what, err))
		}
	}
}

// Sleep returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
