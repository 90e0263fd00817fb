//go:build e2e

package testbed

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// findFreePorts returns the first of count consecutive free ports on loopback. It searches upwards
// from a port that should be well below the kernel's range of ephemeral ports.
func findFreePorts(t testing.TB, from, count int) int {
	first := from
	for port := from; port < from+1000; port++ {
		if !isPortFree(port) {
			first = port + 1
			continue
		}
		if port-first+1 == count {
			return first
		}
	}
	require.FailNow(t, "no free ports")
	return 0
}

func isPortFree(port int) bool {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return false
	}
	err = listener.Close()
	return err == nil
}
