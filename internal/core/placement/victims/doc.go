// Package victims answers one question: of these candidates, which set makes room for a request at the least loss?
// Who is a candidate at all is the caller's decision. The package has no I/O, clock or goroutine.
//
// # Vocabulary
//
//   - A [Candidate] is what can be preempted in one piece: one extra, or a gang's needed members.
//   - A [Tier] ranks kinds of loss. Within a tier, loss is the size of what would stop, and then the work that it has done.
//   - The excess is what the preemptor's own queue must give up, to be within its limits once the preemptor starts.
//   - A step is the fewest candidates that make room for one more member on a node, or one that frees some of the excess.
//     A set is built of the cheapest steps, and then loses each candidate that it can do without.
//   - A [Budget] is a PodDisruptionBudget, and [Disruptions] counts Pods against budgets.
//
// # Guarantees
//
//   - The request fits, under its topology rule, once the chosen candidates are gone, and they free the excess.
//   - The set has no needless candidate, though a smaller set may exist.
//   - A budget is broken only if no other set is found. After that, a lower tier goes before any amount of a higher one.
//   - Of candidates that are alike in all else, those with the least work go.
//   - The capacity is left as it was, and the same problem has the same answer.
package victims
