//go:build e2e

package kubernetes

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/internal/input/config"
)

func testChartValues(t *testing.T, suite testSuite) {
	for value, want := range map[string]string{
		`services.bind.replicas=-1`:                 "replicas",
		`services.binder={}`:                        "binder",
		`nats.storage.size="large"`:                 "size",
		`config.replicas=3`:                         "it follows nats.replicas",
		`nats.replicas=2`:                           "replicas",
		`config.storage="7.5Gi"`:                    "three quarters of nats.storage.size",
		`nats.storage.size="5G"`:                    "three quarters of nats.storage.size",
		`nats.externalFiles={"ca":"ca.crt"}`:        "name it in nats.externalSecret",
		`nats.externalFiles={"password":"a"}`:       "password",
		`http.hosts=["https://muster.example.com"]`: "hosts",
		`http={"enabled":false,"hosts":["a"]}`:      "HTTP is off",
		`config.advise.prometheus.tokenFile="/a"`:   "prometheusSecret",
		`config.clusters=[]`:                        "clusters",
		`config.clusters=[{"name":"a"}]`:            "a has no kind",
		`config.clusters=[{"name":"a","local":{}}]`: "a is local",
		`config.clusters=[{"name":"a","kubernetes":{"kubeconfig":"/etc/kubeconfigs/a"}}]`: "kubeconfigSecret",
		`config.clusters=[{"name":"a","kubernetes":{}},{"name":"b","kubernetes":{}}]`:     "a and b would both book",

		`config.pools=[{"name":"a","slurm":{"url":"http://127.0.0.1","tokenFile":"/etc/slurm-tokens/a"}}]`: "slurmSecret",
		`config.pools=[{"name":"a","slurm":{}}]`:                                                           "tokenFile",
	} {
		_, err := suite.cluster.Command("helm", "template", testbed.Chart, "--set-json", value).Try()
		require.Error(t, err, value)
		_, complaint, _ := strings.Cut(err.Error(), "\n")
		assert.Contains(t, complaint, want)
	}

	remote := suite.cluster.Command("helm", "template", testbed.Chart, "--set=kubeconfigSecret=remote,nats.externalSecret=nats",
		"--set=prometheusSecret=prometheus,config.advise.prometheus.tokenFile=/etc/prometheus-tokens/token,http.hosts={muster.example.com}",
		"--set=nats.externalFiles.creds=muster.creds,nats.externalFiles.ca=ca.crt",
		"--set-json", `serviceDefaults.env=[{"name":"OTEL_EXPORTER_OTLP_ENDPOINT","value":"http://collector:4318"}]`,
		"--set-json", `config.clusters=[{"name":"a","kubernetes":{"kubeconfig":"/etc/kubeconfigs/a"}}]`).Run(t)
	for _, everywhere := range []string{`NATS_CREDS, value: "/etc/nats/muster.creds"`, `NATS_CA, value: "/etc/nats/ca.crt"`,
		"mountPath: /etc/nats", `secretName: "nats"`, "http://collector:4318"} {
		assert.Equal(t, strings.Count(remote, "kind: Deployment"), strings.Count(remote, everywhere), everywhere)
	}
	assert.Equal(t, 2, strings.Count(remote, `secretName: "remote"`), "only bind and observe have the kubeconfigs")
	for _, needless := range []string{"ClusterRole", "automountServiceAccountToken: true", "StatefulSet", "slurm", "NATS_NKEY"} {
		assert.NotContains(t, remote, needless)
	}
	for _, once := range []string{`secretName: "prometheus"`, "MUSTER_HTTP_TOKEN", "MUSTER_HTTP_READ_TOKEN", "--http-host=muster.example.com"} {
		assert.Equal(t, 1, strings.Count(remote, once), once)
	}

	checkChartNamespaces(t, suite)

	// A gateway that must serve HTTP does not start without an HTTP token, so HTTP is off unless it is enabled.
	assert.NotContains(t, suite.cluster.Command("helm", "template", testbed.Chart, "--set=tokenSecret=mine").Run(t), "--http-addr")
	assert.Contains(t, suite.cluster.Command("helm", "template", testbed.Chart, "--set=tokenSecret=mine,http.enabled=true").Run(t), "--http-addr")
}

// checkChartNamespaces applies the roles of a release that has the default values, and none of its Pods.
func checkChartNamespaces(t *testing.T, suite testSuite) {
	r := release{fixture: suite.newFixture(t, "")}
	render := func(file string, flags ...string) string {
		return suite.cluster.Command(append([]string{"helm", "template", "muster", testbed.Chart, "--namespace", r.Name, "--show-only=templates/" + file}, flags...)...).Run(t)
	}
	r.Apply(render("rbac.yaml"))
	for _, namespace := range []string{"default", "kube-system", r.Name} {
		in := " --namespace=" + namespace
		r.eventually(func(c assert.TestingT) {
			assert.Equal(c, "yes\n", r.canI("muster-bind create pods --subresource=binding"+in))
		})
		r.checkAccess(map[string]string{
			"muster-bind create pods" + in:      "no",
			"muster-bind create services" + in:  "no",
			"muster-bind create ingresses" + in: "no",
		})
	}

	closedPools := func(flags ...string) (names []string) {
		var rendered corev1.ConfigMap
		require.NoError(t, yaml.Unmarshal([]byte(render("config.yaml", flags...)), &rendered))
		settings, err := config.Parse("muster.yaml", []byte(rendered.Data["muster.yaml"]))
		require.NoError(t, err)
		for _, pool := range settings.Pools {
			if pool.WorkloadsOnly {
				names = append(names, pool.Name)
			}
		}
		return names
	}
	assert.Equal(t, []string{"default"}, closedPools())
	assert.Empty(t, closedPools(`--set-json=config.clusters=[{"name":"a","kubernetes":{"namespaces":["ml"]}}]`))
	assert.Equal(t, []string{"far"}, closedPools("--set=kubeconfigSecret=remote", `--set-json=config.pools=[{"name":"far"},{"name":"spare"}]`,
		`--set-json=config.clusters=[{"name":"a","kubernetes":{"namespaces":["ml"]}},{"name":"b","pool":"far","kubernetes":{"kubeconfig":"/etc/kubeconfigs/b"}}]`))
}

const releaseNamespace = "muster-system"

var natsPods = []string{"muster-nats-0", "muster-nats-1", "muster-nats-2"}

// release is a Helm release in a namespace of its own. It schedules the Pods of another namespace, work.
type release struct {
	*fixture
	work *fixture
}

// newRelease prepares the images and volumes that the chart needs. It does not install the chart.
func newRelease(suite testSuite, work *fixture) release {
	t := work.t
	r := release{suite.newFixture(t, releaseNamespace), work}
	suite.cluster.BuildImage(t, "muster:latest", suite.program)
	suite.cluster.BuildImage(t, "nats:test", testbed.Build(t, "nats-server", "github.com/nats-io/nats-server/v2"))
	suite.cluster.Start(t, "scheduler") // kube-scheduler places the chart's own Pods.
	r.Kubectl("label", "namespace", r.Name, "pod-security.kubernetes.io/enforce=restricted")
	r.provideVolumes("first")
	t.Cleanup(func() {
		if t.Failed() {
			out, err := r.Command("logs", "--prefix", "--tail=30", "--max-log-requests=30", "-l", "app.kubernetes.io/name=muster").Try()
			t.Log(out, err)
		}
		suite.cluster.Command("helm", "uninstall", "--namespace", r.Name, "--ignore-not-found", "muster", "second").Run(t)
		r.Kubectl("wait", "--for=delete", "pods", "--all", "--timeout=90s")
	})
	return r
}

// provideVolumes makes an empty volume for each NATS server, as a provisioner would.
func (r release) provideVolumes(suffix string) {
	for _, server := range natsPods {
		volume := r.t.TempDir()
		require.NoError(r.t, os.Chmod(volume, 0o777))
		r.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s},
		spec: {storageClassName: host, capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %q}}}`, server, suffix, volume))
	}
}

func testChart(t *testing.T, suite testSuite) {
	r := newRelease(suite, suite.newFixture(t, ""))
	r.install("muster", "--set=services.gateway.replicas=2")
	assert.Len(t, r.Pods("app.kubernetes.io/component=gateway").Names(), 2)
	for _, pod := range r.Pods("") {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount, "%s waits for NATS", pod.Name)
	}
	r.runJob("first")
	assert.Equal(t, 2, strings.Count(r.client("muster", "logs", r.work.gang("first")), "hello"))
	r.checkNATS()
	r.checkRoles()
	r.checkMetrics()
	r.checkHTTP()

	drill := r.backUpWithGangs()
	tokens, before := r.Kubectl("get", "secret", "muster-tokens", "-o", "jsonpath={.data}"), r.Pods("").Names()
	r.install("muster", "--set=config.startTimeout=9m")
	assert.Equal(t, tokens, r.Kubectl("get", "secret", "muster-tokens", "-o", "jsonpath={.data}"))
	r.eventually(func(c assert.TestingT) {
		kept := slices.DeleteFunc(r.Pods("").Names(), func(name string) bool { return !slices.Contains(before, name) })
		assert.ElementsMatch(c, natsPods, kept, "a new configuration rolls every service")
	})
	r.Kubectl("delete", "pod", "muster-nats-0")
	r.runJob("second")
	assert.Regexp(t, `first.*succeeded`, r.client("muster", "list"), "gangs outlive NATS's Pod")

	drill.restoreAndCheck()
	r.checkNATS()

	// A second release has only a gateway, and uses the first release's NATS as an external server.
	r.Kubectl("create", "secret", "generic", "external", "--from-literal=url=nats://"+r.token("nats-token")+"@muster-nats:4222")
	r.install("second", "--set=nats.externalSecret=external,serviceDefaults.replicas=0,services.gateway.replicas=1")
	assert.Regexp(t, `first.*succeeded`, r.client("second-muster", "list"))
}

func (r release) install(name string, flags ...string) {
	r.t.Helper()
	r.upgrade(name, flags...).Run(r.t)
}

func (r release) upgrade(name string, flags ...string) testbed.Command {
	return r.Cluster.Command(append([]string{"helm", "upgrade", "--install", name, testbed.Chart, "--namespace", r.Name, "--wait", "--timeout=3m", "-f", "-"}, flags...)...).
		WithStdin(fmt.Sprintf(`
config: {clusters: [{name: home, kubernetes: {namespaces: [%s]}}]}
serviceDefaults: {resources: {requests: {cpu: 10m}}}
nats: {image: "nats:test", storage: {className: host}, resources: {requests: {cpu: 10m}}}`, r.work.Name))
}

func (r release) client(name string, args ...string) string {
	r.t.Helper()
	return r.Kubectl(append([]string{"exec", "deploy/" + name + "-gateway", "--", "muster"}, args...)...)
}

func (r release) token(key string) string {
	return string(testbed.Decode[corev1.Secret](r.t, r.Kubectl("get", "secret", "muster-tokens", "-o", "json")).Data[key])
}

func (r release) runJob(name string) {
	r.t.Helper()
	r.work.Apply(job(name, 2, cpu("10m"), command("echo", "hello")))
	r.work.Kubectl("wait", "--for=condition=Complete", "job/"+name, "--timeout=90s")
	r.work.awaitEvent("Job/"+name, "Scheduled", "")
	r.eventually(func(c assert.TestingT) { assert.Regexp(c, name+`.*succeeded`, r.client("muster", "list")) })
}

func (r release) checkNATS() {
	testbed.RequireReplicated(r.t, r.Kubectl("exec", natsPods[0], "--", "wget", "-qO-", testbed.JetStreamReport))
	assert.Equal(r.t, strings.Join(natsPods, " "), r.Kubectl("get", "pods", "-l", "app.kubernetes.io/component=nats", "-o", "jsonpath={.items[*].metadata.name}"))
	assert.Equal(r.t, "1", r.Kubectl("get", "poddisruptionbudget", "muster-nats", "-o", "jsonpath={.spec.maxUnavailable}"))
	_, err := r.upgrade("muster", "--set=nats.replicas=1").Try()
	require.ErrorContains(r.t, err, "this release has 3")
}

func (r release) checkRoles() {
	assert.Equal(r.t, "default false", r.Kubectl("get", "pods", "-l", "app.kubernetes.io/component=advise",
		"-o", "jsonpath={.items[0].spec.serviceAccountName} {.items[0].spec.automountServiceAccountToken}"))
	in, out := " --namespace="+r.work.Name, " --namespace=default"
	r.checkAccess(map[string]string{
		"muster-bind delete jobs" + in:                          "no",
		"muster-bind create pods --subresource=binding" + in:    "yes",
		"muster-bind create pods --subresource=binding" + out:   "no",
		"muster-bind create pods" + in:                          "yes",
		"muster-bind create pods" + out:                         "no",
		"muster-bind delete pods" + out:                         "no",
		"muster-bind patch pods" + in:                           "yes",
		"muster-bind patch pods" + out:                          "no",
		"muster-bind get pods --subresource=log" + in:           "yes",
		"muster-bind get pods --subresource=log" + out:          "no",
		"muster-observe patch pods" + in:                        "no",
		"muster-bind get secrets" + in:                          "no",
		"muster-observe get pods --subresource=log" + out:       "no",
		"muster-observe create pods --subresource=binding" + in: "no",
		"muster-observe create pods" + in:                       "no",
		"default list pods" + in:                                "no",
	})
}

// checkAccess asserts the answer, yes or no, to each question for canI.
func (r release) checkAccess(answers map[string]string) {
	for question, want := range answers {
		assert.Equal(r.t, want+"\n", r.canI(question), question)
	}
}

// canI returns what "kubectl auth can-i" answers to a question of the form "ACCOUNT VERB RESOURCE FLAGS".
func (r release) canI(question string) string {
	account, action, _ := strings.Cut(question, " ")
	answer, _ := r.Cluster.Command(append([]string{"kubectl", "auth", "can-i", "--as=system:serviceaccount:" + r.Name + ":" + account},
		strings.Fields(action)...)...).Try() // kubectl exits with 1 if the answer is no.
	return answer
}

func (r release) checkMetrics() {
	scrape := func(token string) (string, error) {
		return r.Command("exec", "deploy/muster-bind", "--", "wget", "-qO-", "--header=Authorization: Bearer "+token, "http://127.0.0.1:9464/metrics").Try()
	}
	_, err := scrape("wrong")
	require.ErrorContains(r.t, err, "401 Unauthorized")
	metrics, err := scrape(r.token("metrics-token"))
	require.NoError(r.t, err)
	assert.Contains(r.t, metrics, "muster_messages_total")
}

// checkHTTP calls a gateway from another Pod. It uses an endpoint's address and not the Service's, since the testbed has no kube-proxy.
func (r release) checkHTTP() {
	address := r.Kubectl("get", "endpointslices", "-l", "kubernetes.io/service-name=muster-gateway",
		"-o", "jsonpath={.items[0].endpoints[0].addresses[0]}:{.items[0].ports[0].port}")
	get := func(host, token, path string) (string, error) {
		return r.Command("exec", "deploy/muster-bind", "--", "wget", "-qO-",
			"--header=Host: "+host, "--header=Authorization: Bearer "+token, "http://"+address+path).Try()
	}
	host, token := "muster-gateway."+r.Name+".svc:4280", r.token("http-read-token")
	for path, want := range map[string]string{"/": "<html", "/api/v1/gangs": "first", "/api/v1/advice": `"verdict":"unknown"`} {
		body, err := get(host, token, path)
		require.NoError(r.t, err)
		assert.Contains(r.t, body, want)
	}
	_, err := get(host, r.token("nats-token"), "/api/v1/gangs")
	require.ErrorContains(r.t, err, "401 Unauthorized")
	_, err = get("elsewhere.example.com", token, "/api/v1/gangs")
	require.ErrorContains(r.t, err, "403 Forbidden")
}
