// Package seeded makes runs for package judge. From a seed it draws a cluster of mixed hardware and the gangs
// that come to it. It then plays them through the engine and the gangs' state machine, on a simulated clock.
// The same seed gives the same run.
package seeded
