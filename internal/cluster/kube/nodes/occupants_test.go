package nodes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/kubetest"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// emptyCache is never run, so it makes no call.
func emptyCache(t *testing.T) *cache.Cache {
	settings := &config.Kubernetes{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	const kubeconfig = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]}"
	require.NoError(t, os.WriteFile(settings.Kubeconfig, []byte(kubeconfig), 0o600))
	client, err := api.NewClient(settings)
	require.NoError(t, err)
	return cache.New(client, cache.Options{Settings: settings, Installation: "ours", SchedulerNames: []string{"muster"}})
}

func TestOccupant(t *testing.T) {
	const spec = "spec: {nodeName: up, containers: [{resources: {requests: {cpu: 2}}}]}\n"
	member := func(installation, uid, booked string) string {
		return spec + "metadata: {uid: u, annotations: {muster.dev/attempt: q.01MAPSQ9WBZFT0YSGN00010000.1, muster.dev/rank: '0', " +
			"muster.dev/installation: " + installation + ", muster.dev/pod-uid: " + uid + ", muster.dev/booked: '{\"cpu\": " + booked + "}'}}"
	}
	nominee := func(scheduler string) string {
		return "spec: {schedulerName: " + scheduler + ", containers: [{resources: {requests: {cpu: 2}}}]}\nstatus: {nominatedNodeName: up}\n"
	}
	room := &Room{Installation: "ours", Cache: emptyCache(t)}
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
		"a GPU that its claim has": {
			"spec: {nodeName: up, containers: [{resources: {requests: {cpu: 2, nvidia.com/gpu: 1}}}]}\n" +
				"status: {extendedResourceClaimStatus: {requestMappings: [{resourceName: nvidia.com/gpu}]}}", whole,
		},
		"another scheduler's nominee":     {nominee("other"), whole},
		"Muster's own nominee":            {nominee("muster"), nil},
		"a nominee that is being deleted": {nominee("other") + "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}", nil},
	} {
		var got model.Resources
		if occupant := room.occupant(kubetest.Pod(t, test.pod)); occupant != nil {
			got = occupant.Requests
		}
		assert.Equal(t, test.want, got, name)
	}
}
