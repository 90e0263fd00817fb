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

// PodGroupKnob lets a CRD stand in for Kubernetes 1.37's groups, on a server that then has no PriorityClasses.
const PodGroupKnob = "APISERVER_FLAGS=--enable-admission-plugins=PodNodeSelector " +
	"--runtime-config=scheduling.k8s.io/v1=false --disable-admission-plugins=Priority"

// StandIn adds a CRD that takes any fields, and no controller.
func (c *Cluster) StandIn(t testing.TB, apiVersion, kind string) {
	t.Helper()
	group, version, _ := strings.Cut(apiVersion, "/")
	plural := strings.ToLower(kind) + "s"
	c.Apply(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}},
spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[3]s}, versions: [{name: %[4]s, served: true, storage: true,
subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, group, kind, version))
	c.AwaitResource(t, plural+"."+group)
}

// InPodGroup stands for spec.schedulingGroup, which the server would drop. See [Proxy.ShowPodGroups].
func InPodGroup(name string) func(*corev1.PodTemplateSpec) {
	return func(p *corev1.PodTemplateSpec) { p.Spec.Subdomain = "podgroup-" + name }
}

var disguisedGroup = regexp.MustCompile(`"subdomain":"podgroup-([^"]*)"`)

// ShowPodGroups has Pods that are [InPodGroup] read as they would from Kubernetes 1.37.
func (p *Proxy) ShowPodGroups() { p.groups.Store(true) }

func (p *Proxy) askForJSON(r *http.Request) {
	if p.groups.Load() {
		r.Header.Set("Accept", "application/json")
		r.Header.Del("Accept-Encoding")
	}
}

// restoreGroups goes line by line, since a watch has an object on each.
func (p *Proxy) restoreGroups(response *http.Response) {
	if !p.groups.Load() {
		return
	}
	body := response.Body
	restored, out := io.Pipe()
	response.Body, response.ContentLength = restored, -1
	response.Header.Del("Content-Length")
	go func() {
		defer func() { _ = body.Close() }()
		for lines, err := bufio.NewReader(body), error(nil); err == nil; {
			var line []byte
			line, err = lines.ReadBytes('\n')
			if _, writeErr := out.Write(disguisedGroup.ReplaceAll(line, []byte(`"schedulingGroup":{"podGroupName":"$1"}`))); err != nil || writeErr != nil {
				out.CloseWithError(err)
				return
			}
		}
	}()
}
