//go:build e2e

package testbed

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// Chart is the Helm chart's folder.
var Chart = testkit.Path("deploy/helm")

// InstallAccounts applies the chart's accounts, roles and PodGroup CRD, and none of its Pods.
// The flags are Helm's.
func (c *Cluster) InstallAccounts(t testing.TB, flags ...string) {
	t.Helper()
	c.Apply(t, c.Command(append([]string{"helm", "template", "muster", Chart, "--namespace=kube-public", "--set=podGroupCRD=true",
		"--show-only=templates/rbac.yaml", "--show-only=templates/podgroup-crd.yaml"}, flags...)...).Run(t))
	c.AwaitResource(t, "podgroups.scheduling.x-k8s.io")
	// Each test makes a namespace of its own, so the chart cannot be given a list of them.
	c.Command("kubectl", "create", "clusterrolebinding", "bind-creates",
		"--clusterrole=kube-public:muster:create", "--serviceaccount=kube-public:muster-bind").Run(t)
}

// Account is the path of a kubeconfig that may do only what the chart lets bind and
// observe do, so that every test is also one of the chart's roles. See InstallAccounts.
func (c *Cluster) Account(t testing.TB) string { return c.account(t, func(*api.Cluster) {}) }

func (c *Cluster) account(t testing.TB, route func(*api.Cluster)) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	require.NoError(t, err)
	current := config.Contexts[config.CurrentContext]
	config.AuthInfos[current.AuthInfo].Impersonate = "system:serviceaccount:kube-public:muster-bind"
	route(config.Clusters[current.Cluster])
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}
