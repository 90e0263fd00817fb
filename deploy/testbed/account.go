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

// InstallAccounts applies the chart's service accounts, roles and PodGroup CRD, and none of its Pods.
func (c *Cluster) InstallAccounts(t testing.TB, helmFlags ...string) {
	t.Helper()
	render := []string{
		"helm", "template", "muster", Chart, "--namespace=kube-public", "--set=podGroupCRD=true",
		"--show-only=templates/rbac.yaml", "--show-only=templates/podgroup-crd.yaml",
	}
	manifests := c.Command(append(render, helmFlags...)...).Run(t)
	c.Apply(t, manifests)
	c.AwaitResource(t, "podgroups.scheduling.x-k8s.io")
	// Each test makes a namespace of its own, so the chart cannot be given a list of namespaces.
	c.Command("kubectl", "create", "clusterrolebinding", "bind-creates",
		"--clusterrole=kube-public:muster:create", "--serviceaccount=kube-public:muster-bind").Run(t)
}

// MusterKubeconfig returns the path of a kubeconfig that has only the rights which the chart gives to bind
// and observe. So every test that uses it also tests the chart's roles. It needs [Cluster.InstallAccounts].
func (c *Cluster) MusterKubeconfig(t testing.TB) string {
	return c.writeMusterKubeconfig(t, func(*api.Cluster) {})
}

func (c *Cluster) writeMusterKubeconfig(t testing.TB, editCluster func(*api.Cluster)) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(c.AdminKubeconfig())
	require.NoError(t, err)
	current := config.Contexts[config.CurrentContext]
	config.AuthInfos[current.AuthInfo].Impersonate = "system:serviceaccount:kube-public:muster-bind"
	editCluster(config.Clusters[current.Cluster])
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}
