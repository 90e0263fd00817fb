// Package logs reads what members' containers write, and saves the last output of a Pod that is about to be deleted.
//
// It reads one container of each Pod: the container that kubectl logs would read, or else an init
// container that has failed. A Pod whose node is gone or silent has an empty log.
package logs
