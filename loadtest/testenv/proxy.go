package testenv

import (
	"net"
	"sync"
)

// Proxy relays one replica's TCP connections to the NATS servers, so that a fault can break or delay them.
type Proxy struct {
	// blackHole is locked for writing while no traffic may pass. It guards no data.
	blackHole sync.RWMutex
	listeners []net.Listener

	mu    sync.Mutex
	conns map[*net.TCPConn]bool
}

func newProxy() *Proxy { return &Proxy{conns: map[*net.TCPConn]bool{}} }

// Reset breaks every connection with a TCP reset, which loses the data in flight. New connections succeed.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		// These fail only if the connection is already closed.
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
}

// BlackHole holds back all traffic, without telling either end, until heal is called.
// What was sent meanwhile then arrives late, as it does over TCP after a partition.
func (p *Proxy) BlackHole() (heal func()) {
	p.blackHole.Lock()
	return p.blackHole.Unlock
}

func (p *Proxy) waitUntilHealed() {
	p.blackHole.RLock()
	defer p.blackHole.RUnlock()
}

// listen returns a new address whose connections are relayed to the server.
func (p *Proxy) listen(serverAddr string) (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	p.listeners = append(p.listeners, listener)
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go p.relay(client, serverAddr)
		}
	}()
	return listener.Addr().String(), nil
}

func (p *Proxy) relay(client *net.TCPConn, serverAddr string) {
	p.addConn(client)
	defer p.closeConn(client)

	conn, err := net.Dial("tcp", serverAddr)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	p.addConn(server)
	defer p.closeConn(server)

	var upstream sync.WaitGroup
	upstream.Go(func() { p.forward(client, server) })
	p.forward(server, client)
	upstream.Wait()
}

func (p *Proxy) addConn(conn *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = true
}

func (p *Proxy) closeConn(conn *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
	_ = conn.Close()
}

// forward copies one direction of a connection until that ends, and then passes the end on.
func (p *Proxy) forward(from, to *net.TCPConn) {
	buffer := make([]byte, 64<<10)
	var err error
	for err == nil {
		var count int
		count, err = from.Read(buffer)
		p.waitUntilHealed()
		if count > 0 {
			_, err = to.Write(buffer[:count])
		}
	}
	// The lock waits for a Reset that is under way. Otherwise the reset of one end could reach the other as a clean close.
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = to.CloseWrite()
}

func (p *Proxy) close() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.Reset()
}
