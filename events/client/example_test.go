package client_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Submit a gang, and follow it to its end.
func Example() {
	nc, stop := connect() // in your program: nats.Connect(os.Getenv("NATS_URL"))
	defer stop()
	muster, err := client.New(nc)
	check(err)

	ctx := context.Background()
	verdict, err := muster.Submit(ctx, "ml", events.Submission{File: []byte(`
name: hello
roles:
  - {name: worker, count: 3, command: [echo, hello]}
`)})
	check(err)
	fmt.Println(verdict.Kind, verdict.Verdict.Errors)

	check(muster.Watch(ctx, client.Filter{Queue: "ml", Gangs: []string{verdict.Verdict.Gangs[0].ID}}, func(e events.Event) error {
		fmt.Println(e.Sequence, e.Gang.Name, e.Kind)
		return nil
	}))
	// Output:
	// accepted []
	// 1 hello queued
	// 2 hello placed
	// 3 hello bound
	// 4 hello running
	// 5 hello members
	// 6 hello succeeded
}

// connect starts a Muster with a simulated cluster, for the example to talk to.
func connect() (nc *nats.Conn, stop func()) {
	settings, err := config.Parse("example", []byte("clusters: [{name: sim, simulated: {nodes: [{name: n}]}}]"))
	check(err)
	dir, err := os.MkdirTemp("", "muster-example-")
	check(err)
	muster, err := app.Embed(context.Background(), app.Options{Config: settings, Data: dir, Log: slog.New(slog.DiscardHandler)}, app.NoPort, "")
	check(err)
	return muster.Conn, func() {
		muster.Close()
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
