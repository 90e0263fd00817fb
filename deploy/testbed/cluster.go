//go:build e2e

package testbed

import (
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is a Kubernetes cluster that kube-up.sh runs. Its commands and its client have an administrator's rights.
type Cluster struct {
	// Core is a client for the core API group, with no rate limit.
	Core *rest.RESTClient

	dir    string
	config *rest.Config
}

// Kubernetes137 is a setting for [StartCluster]. It gives Kubernetes 1.37 with its workload APIs on, in place of 1.34.
const Kubernetes137 = "KUBE_VERSION=1.37"

// StartCluster starts a cluster that runs until the test ends. env has settings for kube-up.sh, as NAME=VALUE.
func StartCluster(t testing.TB, env ...string) *Cluster {
	t.Helper()
	cluster := &Cluster{dir: t.TempDir()}
	runAtExit(t, script("kube-up.sh", "down", cluster.dir))
	firstPort := findFreePorts(t, 17000, 4)
	up := script("kube-up.sh", cluster.dir, strconv.Itoa(firstPort))
	up.Env = append([]string{
		"APISERVER_FLAGS=--enable-admission-plugins=PodNodeSelector", // Namespace.RestrictToNodes needs this plugin.
		"CONTROLLER_FLAGS=--kube-api-qps=1000 --kube-api-burst=1000",
	}, env...)
	up.Run(t)

	var err error
	cluster.config, err = clientcmd.BuildConfigFromFlags("", cluster.AdminKubeconfig())
	require.NoError(t, err)
	cluster.Core = newCoreClient(t, cluster.config)
	return cluster
}

func newCoreClient(t testing.TB, base *rest.Config) *rest.RESTClient {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	config := rest.CopyConfig(base)
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	require.NoError(t, err)
	return client
}

// AdminKubeconfig returns the path of the administrator's kubeconfig.
func (c *Cluster) AdminKubeconfig() string { return filepath.Join(c.dir, "admin.kubeconfig") }

// Command returns a kubectl or helm command for the cluster.
func (c *Cluster) Command(args ...string) Command {
	return Command{Args: append([]string{"bash", "-c", `. "$0" && exec "$@"`, filepath.Join(c.dir, "env")}, args...)}
}

// Apply applies manifests, each of which is a text or an object.
func (c *Cluster) Apply(t testing.TB, manifests ...any) {
	t.Helper()
	c.Command("kubectl", "apply", "--server-side", "-f", "-").WithStdin(Manifest(t, manifests...)).Run(t)
}

// AwaitResource waits until a new CRD is served. "kubectl wait" would fail on a CRD that has no condition yet.
func (c *Cluster) AwaitResource(t testing.TB, name string) {
	t.Helper()
	Eventually(t, func(check assert.TestingT) {
		_, err := c.Command("kubectl", "get", name).Try()
		assert.NoError(check, err)
	})
}

// Start starts one of kube-up.sh's daemons, such as scheduler or n1. It waits for apiserver to be ready, and for no other.
func (c *Cluster) Start(t testing.TB, daemon string) {
	t.Helper()
	script("kube-up.sh", "start", c.dir, daemon).Run(t)
	if daemon == "apiserver" {
		Eventually(t, func(check assert.TestingT) {
			assert.NoError(check, c.Core.Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error())
		})
	}
}

// Kill ends a daemon without warning. For a node, that is like a power cut.
func (c *Cluster) Kill(t testing.TB, daemon string) {
	t.Helper()
	script("kube-up.sh", "stop", c.dir, daemon).Run(t)
}

// StartLeaderWorkerSets installs the LeaderWorkerSet CRD, and starts its real controller.
func (c *Cluster) StartLeaderWorkerSets(t testing.TB) {
	t.Helper()
	c.StartController(t, "lws")
}

// StartController installs the CRDs of one of the controllers of controllers.sh, and starts it. If it runs already, it is replaced.
func (c *Cluster) StartController(t testing.TB, name string, flags ...string) {
	t.Helper()
	script("controllers.sh", append([]string{c.dir, name}, flags...)...).Run(t)
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := Command{Args: []string{"tail", "-c", "4000", filepath.Join(c.dir, "log", name+".log")}}.Try()
			t.Logf("the end of the log of %s:\n%s", name, output)
		}
	})
}

// ControllerFile returns the path of a file in the module of one of the controllers of controllers.sh.
func ControllerFile(t testing.TB, name, file string) string {
	t.Helper()
	return filepath.Join(strings.TrimSpace(script("controllers.sh", "source", name).Run(t)), file)
}

// ExposeToPods lets Pods reach one server on the host's loopback. It returns the URL that the Pods must use.
func (c *Cluster) ExposeToPods(t testing.TB, serverURL string) string {
	t.Helper()
	parsed, err := url.Parse(serverURL)
	require.NoError(t, err)
	script("kube-up.sh", "admit", c.dir, parsed.Port()).Run(t)
	return "http://10.96.0.1:" + parsed.Port()
}

// BuildImage makes an image that the nodes can pull. It holds BusyBox and one static program.
func (c *Cluster) BuildImage(t testing.TB, name, program string) {
	t.Helper()
	root := filepath.Join(t.TempDir(), "root")
	Command{Args: []string{"cp", "-a", filepath.Join(c.dir, "busybox"), root}}.Run(t)
	Command{Args: []string{"install", program, filepath.Join(root, "bin")}}.Run(t)
	script("kube-up.sh", "image", c.dir, name, root).Run(t)
}
