package query

import (
	"time"

	"github.com/muster-scheduler/muster/events"
)

// AdviceRequest asks for a page of the advice for the subject's queue.
type AdviceRequest struct {
	PageRequest
	// Window is a Prometheus duration, such as 14d. Empty means the installation's default.
	Window string `json:"window,omitempty"`
}

// AdvisorRequest is an AdviceRequest as the gateway passes it on to the advise service.
type AdvisorRequest struct {
	AdviceRequest
	// Waiting counts the queue's gangs that were tried and found no room.
	Waiting int `json:"waiting"`
}

// Advice is a page of a report. Next is empty on the last page.
type Advice struct {
	// Verdict is requests, coordination, healthy or unknown. Message gives the numbers behind it.
	Verdict string `json:"verdict"`
	Message string `json:"message"`
	// At is when the window ended.
	At     time.Time `json:"at"`
	Window string    `json:"window"`
	// Coverage is the part of the window that has data, from 0 to 1.
	Coverage float64 `json:"coverage"`
	// SuggestedWindow is set if the window has too little data for a verdict, and a shorter window has enough.
	SuggestedWindow string `json:"suggestedWindow,omitempty"`
	// Items are sorted with the largest waste first, and IdleGPUs with the longest idle first.
	Items    []events.Sizing  `json:"items"`
	IdleGPUs []events.IdleGPU `json:"idleGPUs"`
	// TotalItems and TotalIdleGPUs count the entries of all pages. The request's limit applies to each list separately.
	TotalItems    int    `json:"totalItems"`
	TotalIdleGPUs int    `json:"totalIdleGPUs"`
	Next          string `json:"next,omitempty"`
}

// UsageRequest asks a local cluster what its members have used since a time.
type UsageRequest struct {
	PageRequest
	Since time.Time `json:"since"`
}
