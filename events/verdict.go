package events

// Verdict is the data of an accepted or rejected event.
type Verdict struct {
	Queue string `json:"queue"`
	// StreamSeq is the sequence number in the acknowledgement that the publisher received.
	StreamSeq uint64 `json:"streamSeq"`
	// Duplicate is true if everything in the submission was accepted before.
	// Gangs then lists the gangs of the earlier submission.
	Duplicate bool      `json:"duplicate"`
	Gangs     []GangRef `json:"gangs,omitempty"`
	// Reason is set only for a rejection in which the file is not at fault. After
	// StoreFull or GangIdInUse, the same submission may be sent again later.
	Reason   Reason  `json:"reason,omitempty"`
	Errors   []Fault `json:"errors,omitempty"`
	Warnings []Fault `json:"warnings,omitempty"`
}

// Kind returns Rejected if the verdict has errors, and Accepted otherwise.
func (v Verdict) Kind() Kind {
	if len(v.Errors) > 0 {
		return Rejected
	}
	return Accepted
}

// Fault is one thing that is wrong with a submission.
type Fault struct {
	// Path names the field, such as jobs[1].podSpec. It is empty for a fault of the whole file.
	Path string `json:"path"`
	// Line counts from 1. It is 0 if the fault has no place in the file.
	Line    int    `json:"line"`
	Message string `json:"message"`
}
