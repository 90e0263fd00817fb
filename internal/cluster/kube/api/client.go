package api

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/internal/input/config"
)

// Component is Muster's name in Events and in the API server's logs.
const Component = "muster"

const (
	// CallTimeout bounds one call.
	CallTimeout  = 30 * time.Second
	readyTimeout = 5 * time.Second
)

// Client speaks only the API groups that Muster needs. The generated clientset has
// every group, and would double the time of a first build.
type Client struct {
	// These clients are exported for informers. Every other call is a method of Client.
	Core, Policy, Storage, Resource rest.Interface
	Dynamic                         dynamic.Interface

	// Writes limits the calls that start and stop members. LogReads is separate, so that
	// a user who reads logs never delays a start or a stop.
	Writes, LogReads Limiter

	networking rest.Interface
	parameters runtime.ParameterCodec
}

// NewClient reads the kubeconfig. It makes no call.
func NewClient(settings *config.Kubernetes) (*Client, error) {
	base, err := loadConfig(settings)
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPClientFor(base)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		corev1.AddToScheme, policyv1.AddToScheme, networkingv1.AddToScheme, storagev1.AddToScheme, resourcev1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}

	c := &Client{Writes: newLimiter(), LogReads: newLimiter(), parameters: runtime.NewParameterCodec(scheme)}
	groups := map[schema.GroupVersion]*rest.Interface{
		corev1.SchemeGroupVersion:       &c.Core,
		policyv1.SchemeGroupVersion:     &c.Policy,
		networkingv1.SchemeGroupVersion: &c.networking,
		storagev1.SchemeGroupVersion:    &c.Storage,
		resourcev1.SchemeGroupVersion:   &c.Resource,
	}
	for version, client := range groups {
		*client, err = rest.RESTClientForConfigAndClient(groupConfig(base, scheme, version), transport)
		if err != nil {
			return nil, err
		}
	}
	c.Dynamic, err = dynamic.NewForConfigAndClient(base, transport)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func loadConfig(settings *config.Kubernetes) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = settings.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: settings.Context}
	base, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig was found; set kubernetes.kubeconfig or KUBECONFIG, or run in a Pod with a service account")
	}
	if err != nil {
		return nil, err
	}
	// The client's rate limit is off. The API server has its own fairness, and each Limiter bounds the calls in flight.
	base.QPS = -1
	base.UserAgent = Component
	base.WarningHandler = rest.NoWarnings{}
	return base, nil
}

func groupConfig(base *rest.Config, scheme *runtime.Scheme, version schema.GroupVersion) *rest.Config {
	group := rest.CopyConfig(base)
	group.APIPath = "/apis"
	if version.Group == corev1.GroupName {
		group.APIPath = "/api"
	}
	group.GroupVersion = &version
	group.ContentType = runtime.ContentTypeProtobuf
	group.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return group
}

// Ready returns nil if the API server says that it is ready.
func (c *Client) Ready(ctx context.Context) error {
	return c.Core.Get().AbsPath("/readyz").Timeout(readyTimeout).MaxRetries(0).Do(ctx).Error()
}

// Probe lists at most one object of a resource. The error says whether the cluster has the resource and lets Muster read it.
func Probe(ctx context.Context, group rest.Interface, resource string) error {
	err := do(ctx, group.Get().Resource(resource).Param("limit", "1")).Error()
	// Authorization comes first, so a resource that the cluster lacks may be forbidden too.
	if apierrors.IsForbidden(err) && isUnknown(ctx, group, resource) {
		return apierrors.NewNotFound(group.APIVersion().WithResource(resource).GroupResource(), "")
	}
	return err
}

// isUnknown reports whether discovery, which every account may read, says that the cluster lacks a resource.
func isUnknown(ctx context.Context, group rest.Interface, resource string) bool {
	var served metav1.APIResourceList
	if err := do(ctx, group.Get()).Into(&served); err != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource })
}

func do(ctx context.Context, request *rest.Request) rest.Result {
	return request.Timeout(CallTimeout).Do(ctx)
}

// named addresses a request to an object that has a namespace.
func named(request *rest.Request, resource string, object metav1.Object) *rest.Request {
	return request.Namespace(object.GetNamespace()).Resource(resource).Name(object.GetName())
}

// objectPointer is a pointer to the API type T.
type objectPointer[T any] interface {
	*T
	runtime.Object
}

// get returns nil if there is no such object.
func get[T any, P objectPointer[T]](ctx context.Context, group rest.Interface, resource, namespace, name string) (P, error) {
	object := P(new(T))
	request := group.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Name(name)
	if err := do(ctx, request).Into(object); err != nil {
		return nil, Ignore(err, apierrors.IsNotFound)
	}
	return object, nil
}

// deleteByUID deletes an object of the core group. It leaves alone a newer object that has the same name.
func (c *Client) deleteByUID(ctx context.Context, resource string, object metav1.Object, graceSeconds *int64) error {
	options := metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
	options.GracePeriodSeconds = graceSeconds
	err := do(ctx, named(c.Core.Delete(), resource, object).Body(options)).Error()
	return Ignore(err, apierrors.IsNotFound, apierrors.IsConflict)
}

func pointersTo[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// mustJSON is for types that always encode.
func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
