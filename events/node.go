package events

// Node is the data of a node event.
type Node struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	// Pods lists the Pods that are the likely cause, each as namespace/name.
	Pods []string `json:"pods,omitempty"`
	// Message says what is wrong, and how to recover.
	Message string `json:"message"`
}
