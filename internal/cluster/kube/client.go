package kube

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/internal/input/config"
)

const callTimeout = 30 * time.Second

// client speaks only the groups that Muster needs. The generated clientset has
// them all, and would double the time of a first build.
type client struct {
	core, policy, networking, storage, resource rest.Interface
	dynamic                                     dynamic.Interface
	parameters                                  runtime.ParameterCodec
	// Reading logs must never hold up starts and stops.
	writers, readers slots
}

func newClient(settings *config.Kubernetes) (*client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = settings.Kubeconfig
	base, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: settings.Context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig was found; set kubernetes.kubeconfig or KUBECONFIG, or run in a Pod with a service account")
	} else if err != nil {
		return nil, err
	}
	// The API server has its own fairness, and slots bound what is asked of it.
	base.QPS, base.UserAgent, base.WarningHandler = -1, component, rest.NoWarnings{}
	transport, err := rest.HTTPClientFor(base)
	if err != nil {
		return nil, err
	}

	scheme := runtime.NewScheme()
	errs := []error{corev1.AddToScheme(scheme), policyv1.AddToScheme(scheme), networkingv1.AddToScheme(scheme),
		storagev1.AddToScheme(scheme), resourcev1.AddToScheme(scheme)}
	group := func(path string, version schema.GroupVersion) rest.Interface {
		settings := rest.CopyConfig(base)
		settings.APIPath, settings.GroupVersion, settings.ContentType = path, &version, runtime.ContentTypeProtobuf
		settings.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		c, err := rest.RESTClientForConfigAndClient(settings, transport)
		errs = append(errs, err)
		return c
	}
	c := &client{
		core: group("/api", corev1.SchemeGroupVersion), policy: group("/apis", policyv1.SchemeGroupVersion),
		networking: group("/apis", networkingv1.SchemeGroupVersion), storage: group("/apis", storagev1.SchemeGroupVersion),
		resource: group("/apis", resourcev1.SchemeGroupVersion), writers: newSlots(), readers: newSlots(),
		parameters: runtime.NewParameterCodec(scheme),
	}
	c.dynamic, err = dynamic.NewForConfigAndClient(base, transport)
	return c, errors.Join(append(errs, err)...)
}

func do(ctx context.Context, request *rest.Request) rest.Result {
	return request.Timeout(callTimeout).Do(ctx)
}

func (c *client) ready(ctx context.Context) error {
	return c.core.Get().AbsPath("/readyz").Timeout(5 * time.Second).MaxRetries(0).Do(ctx).Error()
}

// get returns nil if there is no such object.
func get[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, group rest.Interface, resource, namespace, name string) (P, error) {
	object := P(new(T))
	if err := do(ctx, group.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Name(name)).Into(object); err != nil {
		return nil, ignore(err, apierrors.IsNotFound)
	}
	return object, nil
}

func (c *client) getPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return get[corev1.Pod](ctx, c.core, "pods", namespace, name)
}

// delete spares a namesake, and takes an object that is gone as deleted.
func (c *client) delete(ctx context.Context, resource string, object metav1.Object, grace *int64) error {
	options := metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
	options.GracePeriodSeconds = grace
	err := do(ctx, c.core.Delete().Namespace(object.GetNamespace()).Resource(resource).Name(object.GetName()).Body(options)).Error()
	return ignore(err, apierrors.IsNotFound, apierrors.IsConflict)
}

// setCondition fails if the Pod has changed from what the metadata says of it.
func (c *client) setCondition(ctx context.Context, pod *corev1.Pod, unchanged metav1.ObjectMeta, condition corev1.PodCondition) error {
	// Without a time, the controller manager takes a DisruptionTarget for stale and resets it.
	condition.LastTransitionTime = metav1.Now()
	patch := struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{unchanged, corev1.PodStatus{Conditions: []corev1.PodCondition{condition}}}
	return do(ctx, c.core.Patch(types.StrategicMergePatchType).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("status").Body(mustJSON(patch))).Error()
}

// metadataPatch is a strategic merge patch of an object's metadata. A nil label is removed.
type metadataPatch struct {
	UID               types.UID          `json:"uid"`
	Labels            map[string]*string `json:"labels,omitempty"`
	Annotations       map[string]string  `json:"annotations,omitempty"`
	WithoutFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
}

// patchPod fails on a namesake.
func (c *client) patchPod(ctx context.Context, pod *corev1.Pod, change metadataPatch) error {
	change.UID = pod.UID
	patch := struct {
		Metadata metadataPatch `json:"metadata"`
	}{change}
	return do(ctx, c.core.Patch(types.StrategicMergePatchType).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(mustJSON(patch))).Error()
}

// refusal is the API server's reason for refusing a call for good.
type refusal struct {
	error
	race bool
}

// insist makes a call, and turns an answer that a retry would not change into a
// refusal. A server that is starting refuses what it will soon allow, so such an
// answer counts only if it is given again once the server is ready.
func (c *client) insist(ctx context.Context, call func() error) error {
	final := func(err error) bool {
		status, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			return false
		}
		switch status.Status().Code {
		case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
			return false
		}
		return status.Status().Code < http.StatusInternalServerError
	}
	err := call()
	if !final(err) {
		return err
	}
	if err := c.ready(ctx); err != nil {
		return err
	}
	err = call()
	if final(err) {
		return refusal{error: err}
	}
	return err
}

func ignore(err error, harmless ...func(error) bool) error {
	for _, is := range harmless {
		if is(err) {
			return nil
		}
	}
	return err
}
