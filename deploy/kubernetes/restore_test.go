//go:build e2e

package kubernetes

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func testOlderStore(t *testing.T, b bed) {
	s := b.fake(t, 2).start()
	// When the copy is made, one gang runs and two wait.
	s.Apply(podGroup("serve", "minMember: 2"), deployment("serve", 2))
	_, serving := s.awaitRunning("serve", 2)
	s.Apply(fragile("waited", 2))
	s.awaitUnbound("waited", events.ReasonInsufficientResources)
	submitted := s.muster.Submit(s.jobFile(2, ""))
	s.kill()
	older := s.muster.Backup()

	// Afterwards those start, a Pod is replaced, and two more gangs come.
	kill := s.muster.Serve("all")
	s.nodes.Add(7)
	s.Kubectl("delete", "pod", serving[0].Name)
	s.Apply(fragile("later", 2))
	unknown := s.muster.Submit(s.jobFile(1, ""))
	before := s.awaitSelected("", 9, 0)
	kill()

	s.muster.Restore(older)
	s.muster.Serve("all")
	s.stories = s.muster.Follow()
	for _, gang := range []string{s.gang("serve"), s.gang("waited"), s.gang("later"), submitted} {
		s.eventually(func(c assert.TestingT) {
			out, _ := s.muster.Command("get", gang).Try() // the store may not know it yet
			assert.Len(c, regexp.MustCompile(`(?m)^\s*\d.* running `).FindAllString(out, -1), 2, "running members, in:\n%s", out)
		})
	}
	s.awaitEvent("Pod/"+s.Pods(ofGang(unknown))[0].Name, "LeftRunning", "older copy")
	s.Apply(pod("newcomer"))
	s.awaitUnbound("newcomer", events.ReasonInsufficientResources)
	assert.Equal(t, uids(before), uids(s.Pods("").Running()))

	// They are members like any others.
	s.nodes.Exit(0, s.pods("later").Names()...)
	s.stories.Await(s.gang("later"), events.Succeeded)
	s.muster.Command("cancel", submitted).Run(t)
	s.stories.Await(submitted, events.Cancelled)
	s.assertNothingLive(submitted)
	s.muster.Command("preempt", s.gang("waited")).Run(t)
	s.eventually(func(c assert.TestingT) { assert.NotContains(c, uids(s.pods("waited")), before[len(before)-1].UID) })
	s.assertNoFailureCounted("waited")
}
