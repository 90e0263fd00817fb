package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/service"
)

// Embedded is NATS and every service, in one process.
type Embedded struct {
	*App
	Server *Server
	Conn   *nats.Conn
}

// Lock makes a data folder, and keeps other processes from embedding Muster in
// it until the lock is closed.
func Lock(data string) (io.Closer, error) {
	if err := os.MkdirAll(data, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(data, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another muster is using %s; stop it, or choose another folder with --data", data)
	}
	return lock, err
}

// Embed returns once a submission would be handled. All state is kept under
// o.Data, which must be the caller's alone. See [ServerOptions] for the port.
func Embed(ctx context.Context, o Options, port int, token string) (*Embedded, error) {
	// The process that last used this folder is dead, so its leases can be taken at once.
	o.Holder = "embedded"
	e := new(Embedded)
	if err := e.open(ctx, o, port, token); err != nil {
		e.Close()
		if e.Server != nil {
			err = cmp.Or(context.Cause(e.Server.Writing), err)
		}
		return nil, err
	}
	return e, nil
}

func (e *Embedded) open(ctx context.Context, o Options, port int, token string) (err error) {
	e.Server, err = StartServer(ServerOptions{Dir: o.Data, Port: port, Token: token, Sync: o.Sync, Log: o.Log})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(e.Server.Writing, cancel)
	defer stopWatching()
	e.Conn, err = nats.Connect("", nats.InProcessServer(e.Server), nats.Token(token))
	if err != nil {
		return err
	}
	e.App, err = open(ctx, e.Conn, o)
	if err != nil {
		return err
	}
	// Nodes come first, or a gang could be told that the pool has none.
	began := time.Now()
	if err := e.Start(ctx, service.Observe); err != nil {
		return err
	}
	for _, settings := range o.Config.Clusters {
		if err := e.awaitNodes(ctx, settings.Name, began); err != nil {
			return err
		}
	}
	if err := e.Start(ctx, slices.DeleteFunc(Services(), func(name string) bool { return name == service.Observe })...); err != nil {
		return err
	}
	_, err = query.Rules.Ask(ctx, e.Conn, "", struct{}{}, time.Minute)
	return err
}

// awaitNodes waits for a cluster's inventory to be written after a time. After a while it accepts
// an older inventory, since an observer in another process may own the cluster.
func (e *Embedded) awaitNodes(ctx context.Context, name string, since time.Time) error {
	if remote, ok := e.env.Clusters[name].(cluster.Remote); ok {
		if err := remote.Ping(ctx); err != nil {
			return fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	for {
		inventory, err := e.State().Nodes.Inventory(ctx, name)
		if err != nil {
			return err
		}
		olderWillDo := len(inventory.Nodes) > 0 && time.Since(since) > 5*time.Second
		if inventory.At.After(since) || olderWillDo {
			return nil
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// Close stops the services and NATS. Members go on running.
func (e *Embedded) Close() {
	if e.App != nil {
		e.App.Close()
	}
	if e.Conn != nil {
		e.Conn.Close()
	}
	if e.Server != nil {
		e.Server.Close()
	}
}
