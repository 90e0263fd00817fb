// Package placement decides where gangs go: (state, changes) -> decisions. It
// has no I/O, clock or goroutine, and the same changes give the same decisions.
//
// A caller tells an [Engine] what changed, then calls [Engine.Decide]. A gang is
// placed whole or not at all, and no node is given more than it has. A waiting
// gang holds nothing, but for the head of the line's reservation and a
// preemptor's claim. Nobody is preempted unless the preemptor then fits.
//
// The package has four layers:
//
//   - Counting. A plane is what is free on each node: now, when the head of the
//     line is due, or with the pool empty. A view counts how many members of one
//     shape a plane has room for, in every domain of a layout, and is brought up
//     to date from the plane's log of changes. So no decision visits every node.
//   - Ties. Host ports and Pod terms become rules. Some Pods leave marks in their
//     domains, and a view counts no room where its shape meets one that it avoids.
//     A shape that no rule touches has no ties, and pays nothing for them.
//   - Fitting. A trial puts one gang's members on a plane, and can take them off.
//     Groups and spread constraints need a search, which other gangs are spared.
//   - Policy. A round starts gangs in order until one does not fit, reserves room
//     for that one, and backfills and preempts around it. Gangs that differ only
//     in their place in line are one kind, so no round visits every gang.
//     A Pod that joins a started gang stands in line as a gang of one.
package placement
