//go:build e2e

package kubernetes

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testOlderStore(t *testing.T, suite testSuite) {
	f := suite.newFakeFixture(t, 2).start()
	// When the copy is made, one gang runs and two wait.
	f.Apply(podGroup("serve", "minMember: 2"), deployment("serve", 2))
	_, serving := f.awaitRunning("serve", 2)
	f.Apply(jobWithoutRetries("waited", 2))
	f.awaitUnbound("waited", events.ReasonInsufficientResources)
	submitted := f.muster.Submit(f.jobFile(2, ""))
	f.kill()
	older := f.muster.Backup()

	// After the copy, the waiting gangs start, a Pod is replaced, and two more gangs arrive.
	kill := f.muster.Serve("all")
	f.nodes.Add(7)
	f.Kubectl("delete", "pod", serving[0].Name)
	f.Apply(jobWithoutRetries("later", 2))
	unknown := f.muster.Submit(f.jobFile(1, ""))
	before := f.awaitSelected("", 9, 0)
	kill()

	f.muster.Restore(older)
	f.muster.Serve("all")
	f.eventLog = f.muster.FollowEvents()
	for _, gang := range []string{f.gang("serve"), f.gang("waited"), f.gang("later"), submitted} {
		f.eventually(func(c assert.TestingT) {
			out, _ := f.muster.Command("get", gang).Try() // The restored store may not know the gang yet.
			assert.Len(c, regexp.MustCompile(`(?m)^\s*\d.* running `).FindAllString(out, -1), 2, "running members, in:\n%s", out)
		})
	}
	f.awaitEvent("Pod/"+f.Pods(gangSelector(unknown))[0].Name, "LeftRunning", "older copy")
	f.Apply(pod("newcomer"))
	f.awaitUnbound("newcomer", events.ReasonInsufficientResources)
	assert.Equal(t, uids(before), uids(f.Pods("").Running()))

	// The Pods that Muster took back in can succeed, be cancelled and be preempted like any other members.
	f.nodes.Exit(0, f.pods("later").Names()...)
	f.eventLog.Await(f.gang("later"), events.Succeeded)
	f.muster.Command("cancel", submitted).Run(t)
	f.eventLog.Await(submitted, events.Cancelled)
	f.assertNothingLive(submitted)
	f.muster.Command("preempt", f.gang("waited")).Run(t)
	f.eventually(func(c assert.TestingT) { assert.NotContains(c, uids(f.pods("waited")), before[len(before)-1].UID) })
	f.assertNoFailureCounted("waited")
}
