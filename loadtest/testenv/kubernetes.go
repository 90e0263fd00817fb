package testenv

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/loadtest/wait"
)

// Kubernetes is a real control plane, which deploy/testbed/kube-up.sh runs on loopback. It has no kubelet.
type Kubernetes struct {
	// Hold the mutex to kill and restart the API server.
	sync.Mutex
	// Core is an administrator's client for the core API group.
	Core *rest.RESTClient
	// EtcdURL is where the API server stores its objects.
	EtcdURL string

	dir      string
	script   string
	takeDown func() error
}

// StartKubernetes starts a cluster in a folder of its own, under the run's. The caller must close it.
func StartKubernetes(ctx context.Context, runDir string) (*Kubernetes, error) {
	script, err := checkoutPath(ctx, "deploy/testbed/kube-up.sh")
	if err != nil {
		return nil, err
	}
	firstPort, err := freePortRange(3)
	if err != nil {
		return nil, err
	}
	cluster := &Kubernetes{dir: filepath.Join(runDir, "kubernetes"), script: script, EtcdURL: "http://" + loopbackAddr(firstPort+1)}
	cluster.takeDown, err = runAtExit(script, "down", cluster.dir)
	if err != nil {
		return nil, err
	}
	if err := cluster.start(ctx, firstPort); err != nil {
		_ = cluster.Close() // There may be nothing to take down.
		return nil, err
	}
	return cluster, nil
}

func (k *Kubernetes) start(ctx context.Context, firstPort int) error {
	up := exec.CommandContext(ctx, k.script, k.dir, strconv.Itoa(firstPort))
	if _, err := output(withEnv(up, "KUBELETS=0", "CONTROLLER_FLAGS=--kube-api-qps=1000 --kube-api-burst=1000")); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", k.adminKubeconfig())
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	k.Core, err = rest.RESTClientFor(config)
	return err
}

// Close stops the cluster.
func (k *Kubernetes) Close() error { return k.takeDown() }

func (k *Kubernetes) adminKubeconfig() string { return filepath.Join(k.dir, "admin.kubeconfig") }

// run runs kubectl or helm for the cluster.
func (k *Kubernetes) run(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-c", `. "$0" && exec "$@"`, filepath.Join(k.dir, "env")}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(cmd)
}

// Create creates the objects of a manifest, in order.
func (k *Kubernetes) Create(ctx context.Context, manifest string) error {
	_, err := k.run(ctx, manifest, "kubectl", "create", "--validate=false", "-f", "-")
	return err
}

// CreateAccount creates the chart's roles for the namespaces, and returns the path of a kubeconfig that has only bind's.
// That matters after a restart, when an API server may deny calls until it has read the roles.
func (k *Kubernetes) CreateAccount(ctx context.Context, namespaces []string) (kubeconfig string, err error) {
	chart, err := checkoutPath(ctx, "deploy/helm")
	if err != nil {
		return "", err
	}
	values := fmt.Sprintf("config: {clusters: [{name: home, kubernetes: {namespaces: [%s]}}]}", strings.Join(namespaces, ", "))
	roles, err := k.run(ctx, values, "helm", "template", "muster", chart, "--namespace=kube-public", "--show-only=templates/rbac.yaml", "-f", "-")
	if err != nil {
		return "", err
	}
	if err := k.Create(ctx, roles); err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(k.adminKubeconfig())
	if err != nil {
		return "", err
	}
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:kube-public:muster-bind"
	}
	kubeconfig = filepath.Join(k.dir, "muster.kubeconfig")
	return kubeconfig, clientcmd.WriteToFile(*config, kubeconfig)
}

// Kill sends the API server SIGKILL, and returns once it has exited.
func (k *Kubernetes) Kill(ctx context.Context) error {
	_, err := output(exec.CommandContext(ctx, k.script, "stop", k.dir, "apiserver"))
	return err
}

// Restart starts the API server again, and returns once it is ready.
func (k *Kubernetes) Restart(ctx context.Context) error {
	if _, err := output(exec.CommandContext(ctx, k.script, "start", k.dir, "apiserver")); err != nil {
		return err
	}
	err := wait.For(ctx, "the API server", func(ctx context.Context) error {
		return k.Core.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
	if err != nil {
		return errors.Join(err, fmt.Errorf("see %s", filepath.Join(k.dir, "log")))
	}
	return nil
}
