package gang

// Command is an input, and the gang that it is for.
type Command[T Input] struct {
	Gang  Ref `json:"gang"`
	Input T   `json:"input"`
}

// Victim is a gang that must be preempted, whole or in some of its extras.
// If the gang is stopping already, the input does not apply.
type Victim struct {
	Gang  Ref     `json:"gang"`
	Input Preempt `json:"input"`
}
