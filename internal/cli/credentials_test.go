package cli_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/testkit"
)

const oneNode = "clusters: [{name: here, local: {nodes: [{name: a, resources: {cpu: 8}}]}}]\n"

// writeUserSeed writes a new seed to a file, and returns its public key.
func (h *host) writeUserSeed(file string) string {
	key := must(nkeys.CreateUser())
	h.write(file, string(must(key.Seed())))
	return must(key.PublicKey())
}

// writeCertificate writes name.pem, which is self-signed, and name.key.
func (h *host) writeCertificate(name string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = name
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	h.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	h.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
}

// assertClientWorks configures the services by environment variables and a client by flags, and runs a gang.
func (h *host) assertClientWorks(env []string, flags ...string) {
	h.startServices(oneNode, env...)
	h.write("env.yaml", "name: env\nroles: [{command: [env]}]")
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	h.runExpecting(0, []string{"TRACEPARENT=" + trace}, append(flags, "submit", "--wait", "env.yaml")...)
	assert.Contains(h, h.runExpecting(0, env, "watch", "-o=json", "default/env"), trace)
	inherited := h.runExpecting(0, env, "logs", "default/env")
	assert.Contains(h, inherited, "MUSTER_RANK=0")
	assert.NotContains(h, inherited, "NATS_")
}

func TestTLS(t *testing.T) {
	h := newHost(t)
	for _, name := range []string{"server", "client", "stranger"} {
		h.writeCertificate(name)
	}
	h.startNATS(fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true}", h.path("server.pem"), h.path("server.key"), h.path("client.pem")))
	h.assertClientWorks([]string{"NATS_CA=server.pem", "NATS_CERT=client.pem", "NATS_KEY=client.key"}, "--tlsca=server.pem", "--tlscert=client.pem", "--tlskey=client.key")

	assert.Contains(t, h.runExpecting(3, nil, "list", "--tlsca=stranger.pem"), "with --tlsca")
	assert.Contains(t, h.runExpecting(3, nil, "list", "--tlsca=server.pem"), "--tlscert")
	assert.Contains(t, h.runExpecting(3, nil, "list", "--tlsca=server.pem", "--tlscert=stranger.pem", "--tlskey=stranger.key"), "--tlscert")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--tlscert=client.pem"), "set both")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--tlscert=client.pem", "--tlskey=stranger.key"), "--tlskey (NATS_KEY) does not hold")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--tlsca=server.key"), "--tlsca (NATS_CA) does not hold")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--tlsca=missing"), "--tlsca (NATS_CA): no such file")
}

func TestNkeyAndInboxPrefix(t *testing.T) {
	h := newHost(t)
	h.writeUserSeed("stranger.nk")
	h.startNATS(fmt.Sprintf(`authorization {users: [{nkey: %s, permissions: {subscribe: {deny: "_INBOX.>"}}}]}`, h.writeUserSeed("user.nk")))
	h.assertClientWorks([]string{"NATS_NKEY=user.nk", "NATS_INBOX_PREFIX=_MINE"}, "--nkey=user.nk", "--inbox-prefix=_MINE")

	assert.Contains(t, h.runExpecting(3, nil, "list", "--nkey=stranger.nk"), "check the token, --creds or --nkey")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--nkey=gang.yaml"), "does not hold a user's seed")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--creds=user.nk"), "does not hold a user's JWT")
	assert.Contains(t, h.runExpecting(2, []string{"NATS_CREDS=a"}, "list", "--nkey=user.nk"), "keep one")
	assert.Contains(t, h.runExpecting(2, nil, "list", "--inbox-prefix=a.>"), "not an inbox prefix")
}

func TestCredentialsFile(t *testing.T) {
	h := newHost(t)
	operator, system, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	for file, signer := range map[string]nkeys.KeyPair{"user.creds": account, "stranger.creds": must(nkeys.CreateAccount())} {
		user := must(nkeys.CreateUser())
		h.write(file, string(must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(signer)), must(user.Seed())))))
	}
	claims, systemClaims := jwt.NewAccountClaims(must(account.PublicKey())), jwt.NewAccountClaims(must(system.PublicKey()))
	claims.Limits.DiskStorage, claims.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	h.startNATS(fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
		systemClaims.Subject, must(systemClaims.Encode(operator)), claims.Subject, must(claims.Encode(operator))))
	h.assertClientWorks([]string{"NATS_CREDS=user.creds"}, "--creds=user.creds")

	assert.Contains(t, h.runExpecting(3, nil, "list", "--creds=stranger.creds"), "check the token, --creds or --nkey")
	assert.Contains(t, h.runExpecting(3, nil, "list"), "check the token, --creds or --nkey")
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	h := newHost(t)
	// A proxy in front of slurmrestd may quote the request in its error page.
	slurm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "bad token "+r.Header.Get("X-SLURM-USER-TOKEN"), http.StatusUnauthorized)
	}))
	t.Cleanup(slurm.Close)
	h.write("slurm.jwt", secret)
	h.startNATS("authorization {token: " + secret + "}")
	address := strings.TrimPrefix(h.url, "nats://")
	h.url = "nats://" + secret + "@" + address
	pool := "pools: [{name: hpc, slurm: {url: %q, tokenFile: slurm.jwt}}]\n"
	h.startServices(oneNode+fmt.Sprintf(pool, slurm.URL), "MUSTER_METRICS_TOKEN="+secret)

	var shown []string
	show := func(code int, args ...string) {
		t.Helper()
		shown = append(shown, h.runExpecting(code, nil, args...))
	}
	for code, servers := range map[int][]string{
		2: {"nats://%s/x@%s", "nats://u:%s?x@%s", "nats://%s#@%s", "nats://%s,x@%s", "nats://u:%s%%zz@%s"},
		3: {"nats://%sx@%s", "nats://u:%s@%s, nats://u:%[1]s@%s", "%sx@%s,%[1]sx@%s"},
	} {
		for _, server := range servers {
			show(code, "list", "--server", fmt.Sprintf(server, secret, address))
		}
	}
	h.write("junk", "SUA"+secret)
	for _, flag := range []string{"--creds", "--nkey", "--tlsca"} {
		show(2, "list", flag, "SUA"+secret)
		show(2, "list", flag, "junk")
	}
	h.write("bad.yaml", fmt.Sprintf(pool, "http://u:"+secret+"@"+address))
	show(2, "serve", "gateway", "--config", "bad.yaml")

	for _, job := range []string{
		"roles: [{command: [x], env: {A=%s}}]", "roles: [{command: [x], env: {A=%s: b}}]", "roles: [{command: [x], env: [A=%s]}]",
		"roles: [{command: [x], env: {A: b,%s}}]", "roles: [{command: [x], env: {A: *%s}}]", "roles: [{command: [x], env: {A: [%s]}}]",
		"roles: [{command: [x], env: {A: %s}, count: x}]", `{"specversion": "1.0", "data": {"env": {"A": "%s"}}, "time": 1}`,
		"jobs: [{podSpec: {containers: [{env: [{name: A=%s}]}]}}]", "jobs: [{podSpec: {containers: [{env: [{name: A, value: b,%s}]}]}}]",
		"name: exits\nroles: [{command: ['false'], env: {A: %s}}]", "name: missing\nroles: [{command: [no-such-program, $(A)], env: {A: %s}}]",
	} {
		h.write("job.yaml", fmt.Sprintf(job, secret))
		show(1, "submit", "--wait", "job.yaml")
	}
	for _, question := range [][]string{{"get", "default/exits"}, {"why", "default/missing"}, {"list"}, {"nodes"}, {"serve", "--help"}} {
		show(0, question...)
	}
	show(0, "get", "default/missing", "-o=json")
	nc := testkit.Connect(t, h.url)
	shown = append(shown, string(must(nc.Request("muster.query.default.rules", nil, testkit.Patience)).Data))
	stored := h.storedEvents(nc)
	assert.Greater(t, len(stored), 12)
	testkit.Until(t, "Slurm has refused", func() bool { return strings.Contains(h.serveLog(), "refuses the token") })
	for _, text := range append(append(shown, stored...), h.serveLog()) {
		assert.NotContains(t, text, secret)
	}
}
