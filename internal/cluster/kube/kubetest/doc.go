// Package kubetest makes Kubernetes objects for the tests of the other parts. Only tests import it.
package kubetest
