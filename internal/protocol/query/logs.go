package query

// LogCursor says whose output to read, and how many bytes of each rank's output are already read.
type LogCursor struct {
	// Rank is nil for every member.
	Rank    *int          `json:"rank,omitempty"`
	Offsets map[int]int64 `json:"offsets,omitempty"`
}

// LogsRequest asks for the output of one attempt of a gang.
type LogsRequest struct {
	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
	LogCursor
}

// ClusterLogsRequest asks one cluster for its part of a LogsRequest, up to about Limit bytes.
type ClusterLogsRequest struct {
	LogsRequest
	Queue string `json:"queue"`
	Limit int    `json:"limit"`
}

// LogPage is the next output. A page with no chunks means that everything written so far has been read.
type LogPage struct {
	Chunks []LogChunk `json:"chunks"`
	// Ended says that the attempt had ended before this page was read, and Last
	// that no other attempt follows.
	Ended bool `json:"ended"`
	Last  bool `json:"last"`
}

// LogChunk is one member's next bytes.
type LogChunk struct {
	Rank int    `json:"rank"`
	Data []byte `json:"data"`
	// Skip is how far the member's offset moves beyond the length of Data.
	Skip int64 `json:"skip,omitempty"`
}

// LogChunkOverhead is roughly how many bytes a chunk adds to a reply, beyond its data.
const LogChunkOverhead = 32
