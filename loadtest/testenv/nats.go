package testenv

import (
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

// NATSCommand is the subcommand with which an [Env] runs the load test's own binary as a NATS server.
// The subcommand must pass its two arguments to [ServeNATS].
const NATSCommand = "nats-server"

const serverCount = 3

// metaLeaderMetric is 1 while a server leads the JetStream cluster, and otherwise 0.
const metaLeaderMetric = "nats_meta_leader"

// serverConfig sets no_advertise, so that a client never learns an address that would bypass its proxy.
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

// addServers defines the NATS servers and writes their configuration files.
func (e *Env) addServers() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	e.serverAddrs, err = e.ports.allocateAddrs(serverCount)
	if err != nil {
		return err
	}
	routeAddrs, err := e.ports.allocateAddrs(serverCount)
	if err != nil {
		return err
	}
	var routes []string
	for _, addr := range routeAddrs {
		routes = append(routes, fmt.Sprintf(`"nats://route:%s@%s"`, e.token, addr))
	}

	for i := range serverCount {
		process, err := e.newProcess(NATS, i)
		if err != nil {
			return err
		}
		storeDir := e.path(process.Name)
		config := fmt.Appendf(nil, serverConfig, process.Name, e.serverAddrs[i], e.token, storeDir, routeAddrs[i], strings.Join(routes, ", "))
		configPath := e.path(process.Name + ".conf")
		if err := os.WriteFile(configPath, config, 0o600); err != nil {
			return err
		}
		process.command = []string{self, NATSCommand, configPath, process.metricsAddr}
		e.Servers = append(e.Servers, process)
	}
	return nil
}

// ServeNATS runs a NATS server until SIGTERM. Like a service, it serves /metrics and /readyz on metricsAddr.
func ServeNATS(configPath, metricsAddr string) error {
	options, err := server.ProcessConfigFile(configPath)
	if err != nil {
		return err
	}
	natsServer, err := server.NewServer(options)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", metricsAddr)
	if err != nil {
		return err
	}
	natsServer.ConfigureLogger()
	natsServer.Start()

	promauto.NewGaugeFunc(prometheus.GaugeOpts{Name: metaLeaderMetric}, func() float64 {
		if natsServer.JetStreamIsLeader() {
			return 1
		}
		return 0
	})
	monitor := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: monitoringHandler(natsServer)}
	go func() { _ = monitor.Serve(listener) }() // If this fails, the load test's next request fails too.
	natsServer.WaitForShutdown()
	return nil
}

// monitoringHandler serves /metrics, and answers any other path with the server's health.
func monitoringHandler(natsServer *server.Server) http.HandlerFunc {
	metrics := promhttp.Handler()
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+os.Getenv(metricsTokenVariable) {
			http.Error(w, "send the test environment's token as a bearer token", http.StatusUnauthorized)
			return
		}
		if r.URL.Path == "/metrics" {
			metrics.ServeHTTP(w, r)
			return
		}
		if health := natsServer.Healthz(nil); health.Error != "" {
			http.Error(w, health.Error, http.StatusServiceUnavailable)
		}
	}
}
