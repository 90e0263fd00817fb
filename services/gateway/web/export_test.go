package web

import "time"

// Tune sets the event streams' limits, before Serve.
func (s *Server) Tune(streams int, keepAlive, writeWait time.Duration) {
	s.streams, s.keepAlive, s.writeWait = make(chan struct{}, streams), keepAlive, writeWait
}
