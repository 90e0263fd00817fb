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

// Runner launches the shims that the bind service asks for, for every local cluster under
// a data folder, until ctx ends. It needs no NATS and holds no credential.
func Runner(ctx context.Context, data string, log *slog.Logger) error {
	data, err := filepath.Abs(data)
	if err != nil {
		return err
	}
	requestPattern := filepath.Join(Dir("", "*", "*"), launchDir, "*")
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		requests, err := fs.Glob(os.DirFS(data), requestPattern)
		if err != nil {
			return err
		}
		for _, request := range requests {
			if err := handleLaunchRequest(filepath.Join(data, request)); err != nil {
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

// handleLaunchRequest carries out the request in a file, and removes the file. If the disk is full, the file stays for the next poll.
func handleLaunchRequest(path string) error {
	err := launchRequestedShim(path)
	if isDiskFull(err) {
		return nil
	}
	_ = os.Remove(path) // a request that is handled again finds the member taken
	return err
}

// launchRequestedShim takes the path <cluster's folder>/launch/<attempt>@<rank>. If the shim cannot be launched, the member fails.
func launchRequestedShim(path string) error {
	attemptName, rankText, _ := strings.Cut(filepath.Base(path), "@")
	a, ok := cluster.ParseAttempt(attemptName)
	if !ok {
		return fs.ErrInvalid
	}
	rank, err := strconv.Atoi(rankText)
	if err != nil {
		return fs.ErrInvalid
	}
	member := clusterDir(filepath.Dir(filepath.Dir(path))).member(a, rank)
	err = launchShim(member)
	if err != nil && !isDiskFull(err) {
		return member.recordLaunchFailure(err)
	}
	return err
}
