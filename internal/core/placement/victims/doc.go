// Package victims answers one question: of these candidates, which set makes room for a request at the least loss?
// Who is a candidate at all is the caller's decision. The package has no I/O, clock or goroutine.
//
// # Vocabulary
//
//   - A [Candidate] is what can be preempted in one piece: one extra, or a gang's needed members.
//   - A [Tier] ranks kinds of loss. Within a tier, loss is the size of what would stop.
//   - A [Budget] is a PodDisruptionBudget, and [Disruptions] counts Pods against budgets.
//
// # Guarantees
//
//   - The request fits, under its topology rule, once the chosen candidates are gone.
//   - The set has no needless candidate, though a smaller set may exist.
//   - A budget is broken only if no other set is found. After that, a lower tier goes before any amount of a higher one.
//   - The capacity is left as it was, and the same problem has the same answer.
package victims
