// Package nodes says what room the cluster has: its nodes, what occupies them that no record books,
// which members their kubelets refuse, and whether most of them have fallen silent at once.
//
// It writes nothing to the cluster. It reads the cache, and asks the API server only before it says that
// a placed member does not fit, or about a node from which a Pod has just been evicted.
package nodes
