package rig

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ServerCommand is the argument on which the program must call [Serve] with the next two.
const ServerCommand = "nats-server"

// metaLeader is a server's metric: 1 while it leads the cluster.
const metaLeader = "nats_meta_leader"

// With no_advertise, a client learns no way round its proxy.
const serverConfig = `server_name: %[1]s
listen: %[2]q
authorization { token: %[3]q }
jetstream {
  store_dir: %[4]q
  sync_interval: always
}
cluster {
  name: muster
  listen: %[5]q
  no_advertise: true
  authorization { user: route, password: %[3]q }
  routes: [%[6]s]
}
`

// addServers returns the addresses on which they take clients.
func (r *Rig) addServers() (clients []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var peers, routes []string
	for range 3 {
		client, err1 := r.ports.next()
		peer, err2 := r.ports.next()
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		clients, peers = append(clients, client), append(peers, peer)
		r.urls, routes = append(r.urls, "nats://"+client), append(routes, fmt.Sprintf(`"nats://route:%s@%s"`, r.token, peer))
	}
	for i := range clients {
		p, err := r.newProcess(NATS, i)
		if err != nil {
			return nil, err
		}
		file := r.path(p.Name + ".conf")
		config := fmt.Appendf(nil, serverConfig, p.Name, clients[i], r.token, r.path(p.Name), peers[i], strings.Join(routes, ", "))
		if err := os.WriteFile(file, config, 0o600); err != nil {
			return nil, err
		}
		p.command = []string{self, ServerCommand, file, p.addr}
		r.Servers = append(r.Servers, p)
	}
	return clients, nil
}

// Serve is a NATS server until SIGTERM. It has /metrics and /readyz on addr, as a service does.
func Serve(config, addr string) error {
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()

	promauto.NewGaugeFunc(prometheus.GaugeOpts{Name: metaLeader}, func() float64 {
		if s.JetStreamIsLeader() {
			return 1
		}
		return 0
	})
	metrics := promhttp.Handler()
	monitor := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+os.Getenv(tokenVariable):
			http.Error(w, "send the rig's token as a bearer token", http.StatusUnauthorized)
		case r.URL.Path == "/metrics":
			metrics.ServeHTTP(w, r)
		default:
			if health := s.Healthz(nil); health.Error != "" {
				http.Error(w, health.Error, http.StatusServiceUnavailable)
			}
		}
	})}
	go func() { _ = monitor.Serve(listener) }() // the rig notices if it stops answering
	s.WaitForShutdown()
	return nil
}
