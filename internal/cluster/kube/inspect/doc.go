// Package inspect answers questions about one Pod, Node or ResourceClaim, from that object alone.
// It has no state, makes no call, and changes nothing.
package inspect
