package local

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// Runner launches the shims that bind asks for, for every local cluster under
// a data folder, until ctx ends. It needs no NATS and holds no credential.
func Runner(ctx context.Context, data string, log *slog.Logger) error {
	data, err := filepath.Abs(data)
	if err != nil {
		return err
	}
	tick := time.NewTicker(poll)
	defer tick.Stop()
	for {
		requests, err := fs.Glob(os.DirFS(data), filepath.Join(Dir("", "*", "*"), "launch", "*"))
		if err != nil {
			return err
		}
		for _, request := range requests {
			if err := serve(filepath.Join(data, request)); err != nil {
				log.Error("could not launch a member", "request", request, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}

// serve keeps a request that meets a full disk, for the next look.
func serve(request string) error {
	err := launchRequested(request)
	if diskFull(err) {
		return nil
	}
	_ = os.Remove(request) // a repeat finds the member claimed
	return err
}

func launchRequested(request string) error {
	name, number, _ := strings.Cut(filepath.Base(request), "@")
	a, ok := cluster.ParseAttempt(name)
	rank, err := strconv.Atoi(number)
	if !ok || err != nil {
		return fs.ErrInvalid
	}
	f := home(filepath.Dir(filepath.Dir(request))).member(a, rank)
	err = launch(f)
	if err == nil || diskFull(err) {
		return err
	}
	return f.refuse(err)
}

// Dir is a cluster's folder under a data folder. Each installation has its own,
// or one would stop the other's members as strays.
func Dir(data, installation, cluster string) string {
	return filepath.Join(data, "clusters", installation, cluster)
}
