package gang

// Victim is a gang that must go, or some of whose extras must. The input for one
// that is stopping anyway does not apply.
type Victim struct {
	Gang  Ref     `json:"gang"`
	Input Preempt `json:"input"`
}

// Command is an input for one gang.
type Command[T Input] struct {
	Gang  Ref `json:"gang"`
	Input T   `json:"input"`
}
