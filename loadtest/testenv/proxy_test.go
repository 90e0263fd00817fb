package testenv

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// connectThroughProxy returns a proxy, and both ends of a connection that it relays.
func connectThroughProxy(t *testing.T) (proxy *Proxy, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	proxy = newProxy()
	addr, err := proxy.listen(listener.Addr().String())
	require.NoError(t, err)
	client, err = net.Dial("tcp", addr)
	require.NoError(t, err)
	server, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() {
		proxy.close()
		_ = client.Close()
		_ = server.Close()
		_ = listener.Close()
	})
	// Once a byte has passed, the proxy has registered both of its connections.
	_, err = server.Write([]byte("!"))
	require.NoError(t, err)
	_, err = client.Read(make([]byte, 1))
	require.NoError(t, err)
	return proxy, client, server
}

func TestABlackHoleDeliversLate(t *testing.T) {
	proxy, client, server := connectThroughProxy(t)
	heal := proxy.BlackHole()
	_, err := client.Write([]byte("stale"))
	require.NoError(t, err)
	require.NoError(t, client.Close())

	require.NoError(t, server.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err = server.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	heal()
	require.NoError(t, server.SetReadDeadline(time.Time{}))
	late, err := io.ReadAll(server)
	require.NoError(t, err)
	require.Equal(t, "stale", string(late))
}

func TestAResetReachesTheClient(t *testing.T) {
	proxy, client, _ := connectThroughProxy(t)
	proxy.Reset()
	_, err := client.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
}
