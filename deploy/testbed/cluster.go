//go:build e2e

package testbed

import (
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is one of kube-up.sh. Its commands and its client are an administrator's.
type Cluster struct {
	// Core is a client for the core API group, with no rate limit.
	Core *rest.RESTClient

	dir    string
	config *rest.Config
}

// Up starts a cluster. The knobs are kube-up.sh's, as NAME=VALUE.
func Up(t testing.TB, knobs ...string) *Cluster {
	t.Helper()
	c := &Cluster{dir: t.TempDir()}
	atEnd(t, script("kube-up.sh", "down", c.dir))
	up := script("kube-up.sh", c.dir, strconv.Itoa(freePorts(t, 17000, 4)))
	up.Env = append([]string{
		"APISERVER_FLAGS=--enable-admission-plugins=PodNodeSelector", // see Namespace.UseFakeNodes
		"CONTROLLER_FLAGS=--kube-api-qps=1000 --kube-api-burst=1000",
	}, knobs...)
	up.Run(t)

	var err error
	c.config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	require.NoError(t, err)
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	config := rest.CopyConfig(c.config)
	config.APIPath, config.GroupVersion, config.QPS = "/api", &corev1.SchemeGroupVersion, -1
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeProtobuf, serializer.NewCodecFactory(scheme).WithoutConversion()
	c.Core, err = rest.RESTClientFor(config)
	require.NoError(t, err)
	return c
}

// atEnd leaves a command to a process that waits for its input to close, which
// also happens if the test times out or is interrupted, and so runs no cleanup.
func atEnd(t testing.TB, down Command) {
	cmd := exec.Command("sh", append([]string{"-c", `read -r _; exec "$@"`, "sh"}, down.Args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, cmd.Wait(), "take the cluster down")
	})
}

// freePorts finds the first of some in a row, below those that the kernel hands out.
func freePorts(t testing.TB, from, count int) int {
	for port, free := from, 0; port < from+1000; port++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		free++
		if err != nil || listener.Close() != nil {
			free = 0
		} else if free == count {
			return port - count + 1
		}
	}
	require.FailNow(t, "no free ports")
	return 0
}

// Kubeconfig is the path of the administrator's.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.dir, "admin.kubeconfig") }

// Command runs kubectl or helm against the cluster.
func (c *Cluster) Command(args ...string) Command {
	return Command{Args: append([]string{"bash", "-c", `. "$0" && exec "$@"`, filepath.Join(c.dir, "env")}, args...)}
}

// Apply takes manifests as text, or objects.
func (c *Cluster) Apply(t testing.TB, manifests ...any) {
	t.Helper()
	c.Command("kubectl", "apply", "--server-side", "-f", "-").With(Manifest(t, manifests...)).Run(t)
}

// AwaitResource waits until a new CRD is served. "kubectl wait" fails on one that has no condition yet.
func (c *Cluster) AwaitResource(t testing.TB, name string) {
	t.Helper()
	Eventually(t, func(check assert.TestingT) {
		_, err := c.Command("kubectl", "get", name).Try()
		assert.NoError(check, err)
	})
}

// Start starts one of kube-up.sh's daemons, such as scheduler or n1.
func (c *Cluster) Start(t testing.TB, daemon string) {
	t.Helper()
	script("kube-up.sh", "start", c.dir, daemon).Run(t)
	if daemon == "apiserver" {
		Eventually(t, func(check assert.TestingT) {
			assert.NoError(check, c.Core.Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error())
		})
	}
}

// Kill gives a daemon no warning. For a node, it is a power cut.
func (c *Cluster) Kill(t testing.TB, daemon string) {
	t.Helper()
	script("kube-up.sh", "stop", c.dir, daemon).Run(t)
}

// StartLeaderWorkerSets adds their CRD and their real controller.
func (c *Cluster) StartLeaderWorkerSets(t testing.TB) {
	t.Helper()
	script("lws.sh", c.dir).Run(t)
}

// Admit lets Pods reach one server on the host's loopback, and returns its URL for them.
func (c *Cluster) Admit(t testing.TB, server string) string {
	t.Helper()
	address, err := url.Parse(server)
	require.NoError(t, err)
	script("kube-up.sh", "admit", c.dir, address.Port()).Run(t)
	return "http://10.96.0.1:" + address.Port()
}

// Image makes one that the nodes can pull, of BusyBox and a static program.
func (c *Cluster) Image(t testing.TB, name, program string) {
	t.Helper()
	root := filepath.Join(t.TempDir(), "root")
	Command{Args: []string{"cp", "-a", filepath.Join(c.dir, "busybox"), root}}.Run(t)
	Command{Args: []string{"install", program, filepath.Join(root, "bin")}}.Run(t)
	script("kube-up.sh", "image", c.dir, name, root).Run(t)
}
