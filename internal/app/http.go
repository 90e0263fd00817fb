package app

import (
	"context"
	"net"

	"github.com/muster-scheduler/muster/services/gateway/web"
)

// ServeWeb serves the page and the HTTP API until Close, and returns the address that it listens on.
func (a *App) ServeWeb(addr string, access web.Access) (net.Addr, error) {
	log := a.env.Log.With("service", "gateway")
	server, err := web.New(a.env.Bus.JetStream(), access, log)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	a.start(func(ctx context.Context) {
		err := server.Serve(ctx, listener)
		if ctx.Err() == nil {
			log.Error("the page and the HTTP API are no longer served", "error", err)
		}
	})
	return listener.Addr(), nil
}
