package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// CheckKey reports a label's key or a resource's name that Kubernetes would refuse.
func CheckKey(at *yamldoc.Value, key string) {
	if faults := validation.IsQualifiedName(key); len(faults) > 0 {
		at.Errorf("%q is not a valid name: %s", key, strings.Join(faults, "; "))
	}
}

// CheckNamespace reports a namespace that Kubernetes would refuse.
func CheckNamespace(at *yamldoc.Value, namespace string) {
	if !isNamespaceName(namespace) {
		at.Errorf("%q is not a valid namespace; use up to 63 lower-case letters, digits or '-'", namespace)
	}
}

func isNamespaceName(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func checkNamespaces(at *yamldoc.Value, namespaces []string) {
	for i, namespace := range namespaces {
		CheckNamespace(at.Index(i), namespace)
	}
}

// checkKeys checks the keys of a map of labels or resources.
func checkKeys[K ~string, V any](at *yamldoc.Value, values map[K]V) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		CheckKey(at.Field(string(key)), string(key))
	}
}

// checkNames checks that the items of a list have valid names, and that no name is used twice.
func checkNames[T any](at *yamldoc.Value, items []T, nameOf func(T) string) {
	seen := sets.New[string]()
	for i, item := range items {
		name := nameOf(item)
		if !events.ValidName(name) {
			at.Index(i).Field("name").Errorf("%q is not a valid name; %s", name, events.NameRule)
		} else if seen.Has(name) {
			at.Index(i).Field("name").Errorf("%q is listed twice; keep one", name)
		}
		seen.Insert(name)
	}
}

// checkRange reports a number that is not from 1 to most. It returns whether the number is in that range.
func checkRange(at *yamldoc.Value, n, most int) bool {
	if n < 1 || n > most {
		at.Errorf("must be from 1 to %d", most)
		return false
	}
	return true
}

// checkTimeout reports a timeout that the file sets to zero or less. A timeout that the file leaves out may be zero.
func checkTimeout(at *yamldoc.Value, timeout time.Duration) {
	if timeout <= 0 && at.Text() != "" {
		at.Errorf("must be longer than zero")
	}
}

// parseHTTPURL parses an http or https URL that has a host. It returns no error, because that would quote the URL and its password.
func parseHTTPURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return u, isHTTP && u.Hostname() != ""
}
