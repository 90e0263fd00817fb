package rig

import (
	"net"
	"sync"
)

// Proxy relays one replica's connections to the servers.
type Proxy struct {
	flowing   sync.RWMutex // locked while the proxy is a black hole
	listeners []net.Listener

	mu    sync.Mutex
	conns map[*net.TCPConn]bool
}

func newProxy() *Proxy { return &Proxy{conns: map[*net.TCPConn]bool{}} }

// Reset breaks every connection, and loses what was on its way. New ones succeed.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.SetLinger(0) // both fail only if it is closed already
		_ = conn.Close()
	}
}

// BlackHole lets nothing through, and tells neither end, until heal is called. What
// was sent meanwhile then arrives late, as TCP delivers it after a partition.
func (p *Proxy) BlackHole() (heal func()) {
	p.flowing.Lock()
	return p.flowing.Unlock
}

func (p *Proxy) listen(server string) (string, error) {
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
			go p.relay(client, server)
		}
	}()
	return listener.Addr().String(), nil
}

func (p *Proxy) relay(client *net.TCPConn, addr string) {
	defer p.track(client)()
	conn, err := net.Dial("tcp", addr)
	server, ok := conn.(*net.TCPConn)
	if err != nil || !ok {
		return
	}
	defer p.track(server)()
	var both sync.WaitGroup
	both.Go(func() { p.pump(server, client) })
	p.pump(client, server)
	both.Wait()
}

func (p *Proxy) track(conn *net.TCPConn) (forget func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.conns, conn)
		_ = conn.Close()
	}
}

// pump copies one direction, and then passes its end on.
func (p *Proxy) pump(to, from *net.TCPConn) {
	buffer := make([]byte, 64<<10)
	for err := error(nil); err == nil; {
		var n int
		n, err = from.Read(buffer)
		p.flowing.RLock()
		p.flowing.RUnlock() //nolint:staticcheck // it is a gate, and guards no data
		if n > 0 {
			_, err = to.Write(buffer[:n])
		}
	}
	p.mu.Lock() // or one end's reset could reach the other as a clean close
	defer p.mu.Unlock()
	_ = to.CloseWrite()
}

func (p *Proxy) close() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.Reset()
}
