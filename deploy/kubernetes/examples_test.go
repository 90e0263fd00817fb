//go:build e2e

package kubernetes

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

// example is another project's manifest, and what a test must know in order to take it through its life.
type example struct {
	files []string
	// patches has fields to add, in YAML, for each kind that needs one to turn a gang mode on. more is applied after the files.
	patches map[string]string
	more    []any
	// schedulerName is set if the controller puts that in place of the template's.
	schedulerName string
	hasPodGroup   bool

	// resource is that of the workload's object, and selector picks its gang's Pods if there may be others.
	resource, selector string
	// members is the size of the gang. initializers is the number of Pods that must succeed before its own are made.
	members, initializers int
	editNode              func(*corev1.Node)
	onKubelets            bool

	// suspend is a merge patch, with a verb for true or false. It is empty if the controller cannot.
	suspend string
	scaling *scaling
	// failsWithAPod says that the controller gives up if a Pod is lost.
	failsWithAPod         bool
	restartsOnANewCluster bool
	// finish makes the workload succeed. It is nil for one that cannot without its real image.
	finish func(*fixture, testbed.Pods)
}

// scaling is the number of workers, and where an object keeps it.
type scaling struct {
	resource, path string
	replicas       int
}

// manifests returns the example's objects, with only the scheduler's name changed, and the namespace left to the test.
func (e example) manifests(t *testing.T) (manifests []any) {
	for _, file := range e.files {
		for _, object := range readObjects(t, file) {
			object.SetNamespace("")
			setSchedulerName(object.Object)
			var patch map[string]any
			require.NoError(t, yaml.Unmarshal([]byte(e.patches[object.GetKind()]), &patch))
			merge(object.Object, patch)
			manifests = append(manifests, object.Object)
		}
	}
	return append(manifests, e.more...)
}

func readObjects(t *testing.T, file string) (objects []*unstructured.Unstructured) {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		object := new(unstructured.Unstructured)
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

// setSchedulerName edits each Pod spec, at any depth of decoded JSON.
func setSchedulerName(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			setSchedulerName(item)
		}
	case map[string]any:
		for _, field := range value {
			setSchedulerName(field)
		}
		if value["containers"] != nil {
			value["schedulerName"] = "muster"
		}
	}
}

func merge(object, patch map[string]any) {
	for key, value := range patch {
		field, isMap := object[key].(map[string]any)
		if inner, patchesMap := value.(map[string]any); isMap && patchesMap {
			merge(field, inner)
		} else {
			object[key] = value
		}
	}
}
