// Package predict guesses how long a gang will run, from its submitter's earlier gangs, and ranks the gangs
// that wait in a pool with the responsive order. It has no I/O, clock or goroutine.
//
// # The rule
//
//   - A gang's prediction is the geometric mean of its time limit and its submitter's last two run times.
//   - Its [Cost] is the prediction times the square root of its members.
//   - The line goes by the highest [Score], the fourth root of the wait over the cost, and then by arrival.
//     Gangs that have waited for [ArrivalTakesOver] go before those, by arrival.
//   - Backfill tries the lowest cost first, and equal costs in the order of the line.
//
// A prediction only orders the line. Reservations rest on time limits, so a wrong one breaks no promise.
package predict
