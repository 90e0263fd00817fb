package web

import "time"

// SetStreamLimits replaces the limits on event streams. It must be called before Serve.
func (s *Server) SetStreamLimits(maxOpen int64, keepAlive, writeTimeout time.Duration) {
	s.setStreamLimits(streamLimits{maxOpen: maxOpen, keepAlive: keepAlive, writeTimeout: writeTimeout})
}
