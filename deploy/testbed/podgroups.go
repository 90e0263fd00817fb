//go:build e2e

package testbed

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// StubPodGroupAPI is a setting for [StartCluster]. It turns off the API scheduling.k8s.io/v1, so that stub CRDs
// can take the place of Kubernetes 1.37's PodGroups. The cluster then has no PriorityClasses.
const StubPodGroupAPI = "APISERVER_FLAGS=--enable-admission-plugins=PodNodeSelector " +
	"--runtime-config=scheduling.k8s.io/v1=false --disable-admission-plugins=Priority"

// stubCRD is formatted with the plural, the group, the kind and the version.
const stubCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
    - name: %[4]s
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`

// InstallStubCRD installs a CRD that accepts any fields, and has no controller.
func (c *Cluster) InstallStubCRD(t testing.TB, apiVersion, kind string) {
	t.Helper()
	group, version, _ := strings.Cut(apiVersion, "/")
	plural := strings.ToLower(kind) + "s"
	c.Apply(t, fmt.Sprintf(stubCRD, plural, group, kind, version))
	c.AwaitResource(t, plural+"."+group)
}

// InPodGroup puts a Pod in a PodGroup of Kubernetes 1.37. The testbed's API server would drop the field
// spec.schedulingGroup, so the group's name is stored in spec.subdomain. See [Proxy.ShowPodGroups].
func InPodGroup(name string) func(*corev1.PodTemplateSpec) {
	return func(template *corev1.PodTemplateSpec) { template.Spec.Subdomain = "podgroup-" + name }
}

var groupInSubdomain = regexp.MustCompile(`"subdomain":"podgroup-([^"]*)"`)

// ShowPodGroups makes the proxy turn what [InPodGroup] stored into spec.schedulingGroup, as Kubernetes 1.37 would serve it.
func (p *Proxy) ShowPodGroups() { p.showPodGroups.Store(true) }

// requestPlainJSON asks for a response that rewritePodGroups can edit.
func requestPlainJSON(request *http.Request) {
	request.Header.Set("Accept", "application/json")
	request.Header.Del("Accept-Encoding")
}

// rewritePodGroups replaces the response's body with a body in which Pods have spec.schedulingGroup.
func rewritePodGroups(response *http.Response) {
	original := response.Body
	reader, writer := io.Pipe()
	response.Body = reader
	response.ContentLength = -1
	response.Header.Del("Content-Length")
	go func() {
		defer func() { _ = original.Close() }()
		err := copyWithPodGroups(writer, original)
		writer.CloseWithError(err)
	}()
}

// copyWithPodGroups copies line by line, since a watch has one object on each line and may never end.
// At the end of the input it returns io.EOF.
func copyWithPodGroups(to io.Writer, from io.Reader) error {
	lines := bufio.NewReader(from)
	for {
		line, readErr := lines.ReadBytes('\n')
		rewritten := groupInSubdomain.ReplaceAll(line, []byte(`"schedulingGroup":{"podGroupName":"$1"}`))
		if _, err := to.Write(rewritten); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}
