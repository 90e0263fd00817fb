# What .ci/run and .ci/full share. They use the same flags, so that each package is compiled once.

# Nothing here reads debug information, and .ci/run vets everything in a step of its own.
export GOFLAGS="${GOFLAGS:-} -gcflags=all=-dwarf=false -vet=off"

# These suites of ./deploy/kubernetes build Kubernetes 1.37 or the workload controllers first.
slow_builds='^Test(Kubernetes137|NodeConstraints137|ExampleDriver|Controllers)$'

step() { echo "== $* (at ${SECONDS}s)"; "$@"; }
