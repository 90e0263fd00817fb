package nodes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
	"github.com/muster-scheduler/muster/internal/core/model"
)

func TestOccupant(t *testing.T) {
	const spec = "spec: {nodeName: up, containers: [{resources: {requests: {cpu: 2}}}]}\n"
	member := func(installation, uid, booked string) string {
		return spec + "metadata: {uid: u, annotations: {muster.dev/attempt: q.01MAPSQ9WBZFT0YSGN00010000.1, muster.dev/rank: '0', " +
			"muster.dev/installation: " + installation + ", muster.dev/pod-uid: " + uid + ", muster.dev/booked: '{\"cpu\": " + booked + "}'}}"
	}
	whole := model.Resources{"cpu": 2000, "pods": 1}
	for name, test := range map[string]struct {
		pod  string
		want model.Resources
	}{
		"another scheduler's":     {spec, whole},
		"finished":                {spec + "status: {phase: Failed}", nil},
		"a member":                {member("ours", "u", "2000"), nil},
		"a member that has grown": {member("ours", "u", "500"), model.Resources{"cpu": 1500}},
		"a copy of a member":      {member("ours", "other", "2000"), whole},
		"another installation's":  {member("theirs", "u", "2000"), whole},
	} {
		var got model.Resources
		room := &Room{Installation: "ours"}
		if occupant := room.occupant(kubetest.Pod(t, test.pod)); occupant != nil {
			got = occupant.Requests
		}
		assert.Equal(t, test.want, got, name)
	}
}
