package local

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

// loopback is the address of every member.
const loopback = "127.0.0.1"

// Leaders' ports lie below the range that systems use for outgoing connections.
const (
	firstLeaderPort = 20000
	leaderPortCount = 10000
	maxPortTries    = 100
)

// Ports are tried in turn, from a random start. So a port is not given out again before
// the leader that got it has begun to listen.
var (
	firstPortOffset = rand.Uint32N(leaderPortCount)
	portsTried      atomic.Uint32
)

func nextPort() int {
	tried := portsTried.Add(1)
	return firstLeaderPort + int((firstPortOffset+tried)%leaderPortCount)
}

// freePort returns a port on which nothing listens.
func freePort() (int, error) {
	var lastErr error
	for range maxPortTries {
		port := nextPort()
		listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
		if err == nil {
			return port, listener.Close()
		}
		lastErr = err
	}
	return 0, fmt.Errorf("find a port for the leader: %w", lastErr)
}
