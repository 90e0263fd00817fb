package rig

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// through returns both ends of a connection that passes a proxy.
func through(t *testing.T) (p *Proxy, client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p = newProxy()
	addr, err := p.listen(listener.Addr().String())
	require.NoError(t, err)
	client, err = net.Dial("tcp", addr)
	require.NoError(t, err)
	server, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { p.close(); _, _, _ = client.Close(), server.Close(), listener.Close() })
	_, err = server.Write([]byte("!"))
	require.NoError(t, err)
	_, err = client.Read(make([]byte, 1))
	require.NoError(t, err)
	return p, client, server
}

func TestABlackHoleDeliversLate(t *testing.T) {
	p, client, server := through(t)
	heal := p.BlackHole()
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
	p, client, _ := through(t)
	p.Reset()
	_, err := client.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
}
