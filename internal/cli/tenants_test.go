package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/internal/wire"
)

// storedEvents returns the body of every public event.
func (h *host) storedEvents(nc *nats.Conn) (bodies []string) {
	stream := must(must(jetstream.New(nc)).Stream(h.Context(), events.Stream))
	for seq := range stream.CachedInfo().State.LastSeq {
		bodies = append(bodies, string(must(stream.GetMsg(h.Context(), seq+1)).Data))
	}
	return bodies
}

func (h *host) connect(user string) *nats.Conn {
	nc, err := nats.Connect(h.url, must(nats.NkeyOptionFromSeed(h.path(user))), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(h, err)
	h.Cleanup(nc.Close)
	return nc
}

// tenants is a Muster that runs under deploy/tenants.conf. The queue web has one gang, which waits forever.
type tenants struct {
	*host
	operator, ml *nats.Conn
	webGangID    string
}

func (s tenants) runAsML(code int, args ...string) string {
	s.Helper()
	return s.runExpecting(code, []string{"NATS_NKEY=ML"}, args...)
}

func TestTenants(t *testing.T) {
	h := &host{T: t, dir: t.TempDir()}
	for _, user := range []string{"MUSTER", "ML", "WEB"} {
		t.Setenv(user+"_NKEY", h.writeUserSeed(user))
	}
	require.NoError(t, os.Symlink(testkit.Path("deploy/tenants.conf"), h.path("tenants.conf")))
	h.startNATS("include tenants.conf")
	services := h.startServices(oneNode, "NATS_NKEY=MUSTER")
	h.runExpecting(0, nil, "list", "--nkey=MUSTER") // This waits for the gateway.
	h.write("huge.yaml", "name: huge\nroles: [{command: ['true'], resources: {cpu: 99}}]")
	s := tenants{host: h, operator: h.connect("MUSTER"), ml: h.connect("ML")}
	s.webGangID = regexp.MustCompile(`\w{26}`).FindString(h.runExpecting(0, nil, "submit", "--nkey=WEB", "-q=web", "huge.yaml"))

	for name, test := range map[string]func(tenants){
		"commands": tenants.commands, "watches": tenants.watches, "mistakes": tenants.mistakes,
		"subjects": tenants.subjects, "replies": tenants.replies, "headers": tenants.headers, "feed": tenants.feed,
	} {
		t.Run(name, func(t *testing.T) { test(tenants{&host{T: t, dir: h.dir, url: h.url}, s.operator, s.ml, s.webGangID}) })
	}

	// The other queue's gang is untouched, and a watch of it outlasts the gateway.
	watch := h.commandWithEnv(nil, "watch", "--nkey=WEB", "web/huge")
	webEvents := bufio.NewReader(must(watch.StdoutPipe()))
	require.NoError(t, watch.Start())
	assert.Contains(t, must(webEvents.ReadString('\n')), "queued")
	h.kill(services)
	h.startServices(oneNode, "NATS_NKEY=MUSTER")
	assert.Contains(t, h.runExpecting(0, nil, "cancel", "--nkey=WEB", "web/huge"), "is being cancelled")
	assert.Contains(t, string(must(io.ReadAll(webEvents))), "web/huge  cancelled")
	require.NoError(t, watch.Wait())

	// A block that was copied, and not changed throughout, keeps the server from starting.
	template := string(must(os.ReadFile(h.path("tenants.conf"))))
	for _, kind := range []string{"submit", "events"} {
		h.write("slip.conf", strings.Replace(template, "muster."+kind+".web", "muster."+kind+".ml", 1))
		_, err := server.ProcessConfigFile(h.path("slip.conf"))
		assert.ErrorContains(t, err, "import not authorized")
	}
}

func (s tenants) commands() {
	s.write("large.yaml", "name: large\nroles: [{command: [echo, hello]}]\n#"+strings.Repeat("x", 1<<20))
	assert.Contains(s, s.runAsML(0, "submit", "-q=ml", "--wait", "large.yaml"), "ml/large  succeeded")
	assert.Contains(s, s.runAsML(0, "logs", "ml/large"), "hello")
	assert.Contains(s, s.runAsML(0, "submit", "-q=ml", "--dry-run", "huge.yaml"), "would be accepted")
	s.runAsML(0, "submit", "-q=ml", "huge.yaml")
	for _, args := range [][]string{{"get", "huge"}, {"why", "huge"}, {"list"}, {"queues"}, {"cancel", "--wait", "huge"}, {"watch", "huge"}} {
		assert.NotContains(s, s.runAsML(0, append(args, "-q=ml", "-o=json")...), `"web"`)
	}
	assert.Contains(s, s.runAsML(0, "get", "ml/huge"), "cancelled")
}

func (s tenants) watches() {
	c, errEnough := must(client.New(s.ml)), errors.New("enough")
	var ids []string
	for range 3 {
		verdict := must(c.Submit(s.Context(), "ml", events.Submission{File: []byte("jobSet: three\nroles: [{command: ['false']}]")}))
		ids = append(ids, verdict.Verdict.Gangs[0].ID)
	}
	// take returns the ids of the events that it saw. Its handler fails on the nth event, or never if n is 0.
	take := func(c *client.Client, f client.Filter, n int) (got []string) {
		f.Queue = "ml"
		if err := c.Watch(s.Context(), f, func(e events.Event) error {
			got = append(got, e.ID)
			if len(got) == n {
				return errEnough
			}
			return nil
		}); n > 0 || err != nil {
			require.ErrorIs(s, err, errEnough)
		}
		return got
	}
	direct := must(client.New(s.operator))
	all := take(c, client.Filter{Gangs: ids}, 0)
	assert.Equal(s, take(direct, client.Filter{Gangs: ids}, 0), all)
	assert.Equal(s, all, take(c, client.Filter{JobSet: "three", Replay: true}, len(all)))

	f := client.Filter{JobSet: "three", Replay: true, Kinds: []events.Kind{events.Queued, events.Failed}}
	want := take(direct, f, 6)
	f.Durable = "alerts"
	assert.Equal(s, want[:3], take(c, f, 3))
	assert.Equal(s, want[2:], take(c, f, 4), "it resumes with the event that failed")
	require.ErrorContains(s, c.Watch(s.Context(), client.Filter{Queue: "ml", Durable: "alerts"}, nil), "has another filter")

	ctx, stop := context.WithCancel(s.Context())
	defer stop()
	fresh := make(chan events.Event, 1)
	go func() {
		_ = c.Watch(ctx, client.Filter{Queue: "ml"}, func(e events.Event) error {
			fresh <- e
			return errEnough
		})
	}()
	var sent []string
	testkit.Until(s, "a watch from now sees a verdict", func() bool {
		sent = append(sent, must(c.Submit(ctx, "ml", events.Submission{File: []byte("x")})).ID)
		return len(fresh) > 0
	})
	assert.Contains(s, sent, (<-fresh).ID)
}

func (s tenants) mistakes() {
	for _, args := range [][]string{
		{"submit", "huge.yaml"}, {"submit", "-q=web", "huge.yaml"}, {"list"}, {"get", "web/huge"}, {"logs", "web/huge"},
		{"cancel", "web/huge"}, {"watch"}, {"watch", "-q=web"}, {"nodes", "-q=ml"}, {"dead-letters", "list"},
	} {
		assert.Contains(s, s.runAsML(1, args...), "this credential may not")
	}
	for _, command := range []string{"get", "why", "logs", "cancel", "watch"} {
		assert.Contains(s, s.runAsML(1, command, "-q=ml", s.webGangID), "there is no gang")
	}
	c := must(client.New(s.ml))
	require.ErrorIs(s, c.Cancel(s.Context(), "web", s.webGangID), nats.ErrPermissionViolation)
	require.NoError(s, c.Cancel(s.Context(), "ml", s.webGangID), "it is stored, and finds no such gang")
}

func (s tenants) forbidden() []string {
	return []string{
		events.Subject("ml", "forged", events.Succeeded), events.SubmitSubject("web"), wire.UploadSubject("web", "u", "0"),
		events.CancelSubject("web", s.webGangID), events.PreemptSubject("web", s.webGangID), "muster.query._all.list", "muster.owner.pool.default.why",
		"muster.work.forged", "muster.checked.web", "$KV.MUSTER_GANGS.forged", "$JS.API.STREAM.PURGE." + events.Stream,
		"$JS.API.STREAM.MSG.GET.KV_MUSTER_GANGS", "$JS.API.CONSUMER.CREATE." + events.Stream + ".c.muster.events.ml.x",
		"$JS.API.CONSUMER.MSG.NEXT.MUSTER_SUBMISSIONS.validate", "$JS.ACK.MUSTER_SUBMISSIONS.validate.1.1.1.1.0",
	}
}

func (s tenants) subjects() {
	for _, subject := range s.forbidden() {
		_, err := wire.Ask(s.Context(), s.ml, subject, nil)
		require.ErrorIs(s, err, nats.ErrPermissionViolation, subject)
	}

	everything := must(s.ml.SubscribeSync(">"))
	require.NoError(s, s.ml.Flush())
	for _, user := range []string{"WEB", "ML"} {
		must(must(client.New(s.connect(user))).Submit(s.Context(), strings.ToLower(user), events.Submission{File: []byte("x")}))
	}
	for subject := ""; !strings.HasSuffix(subject, ".rejected"); {
		subject = must(everything.NextMsg(testkit.Patience)).Subject
		assert.Regexp(s, `^(_INBOX\.|muster\.\w+\.ml\b)`, subject)
	}
	require.NoError(s, everything.Unsubscribe())
}

// The answer to a request goes to its reply subject, whatever the asker may publish to.
func (s tenants) replies() {
	for _, reply := range s.forbidden() {
		if strings.HasPrefix(reply, "$JS.") || strings.HasPrefix(reply, "muster.owner.") {
			continue // The server refuses $JS. subjects as replies, and the services themselves use both kinds.
		}
		mine, musters := must(s.ml.SubscribeSync(reply)), must(s.operator.SubscribeSync(reply))
		require.NoError(s, s.operator.Flush())
		for _, subject := range []string{wire.UploadSubject("ml", "u", "0"), "muster.query.ml.list"} {
			require.NoError(s, s.ml.PublishRequest(subject, reply, nil))
			must(mine.NextMsg(testkit.Patience))
		}
		require.NoError(s, s.operator.Flush())
		pending, _, err := musters.Pending()
		require.NoError(s, errors.Join(err, mine.Unsubscribe(), musters.Unsubscribe()))
		assert.Zero(s, pending, reply)
	}
}

func (s tenants) headers() {
	js := must(jetstream.New(s.ml))
	for _, subject := range []string{events.SubmitSubject("ml"), wire.UploadSubject("ml", "u", "0"), events.CancelSubject("ml", s.webGangID)} {
		for _, header := range []nats.Header{
			{"Nats-Rollup": {"all"}}, {"Nats-TTL": {"1s"}},
			{"Nats-Schedule": {"@at 2020-01-01T00:00:00Z"}, "Nats-Schedule-Target": {events.CancelSubject("web", s.webGangID)}},
		} {
			_, err := js.PublishMsg(s.Context(), &nats.Msg{Subject: subject, Header: header})
			assert.ErrorAs(s, err, new(*jetstream.APIError), "%s on %s", header, subject)
		}
	}
}

func (s tenants) feed() {
	for _, subject := range []string{">", "muster.events.*.*.*", "muster.events.web.*.*", "muster.events.ml2.*.*", "muster.events.ml.>"} {
		_, err := query.Events.Ask(s.Context(), s.ml, "ml", wire.Request{Subjects: []string{subject}}, 0)
		require.ErrorContains(s, err, "is not a subject of the events of queue ml")
	}
	web := s.connect("WEB")
	var err error
	for n := 0; n <= 32; n++ {
		require.NoError(s, err)
		_, err = query.Position.Ask(s.Context(), web, "web", wire.PositionRequest{Durable: fmt.Sprint(n), Filter: "f"}, 0)
	}
	require.ErrorContains(s, err, "the limit of 32 durable watches")
	_, err = query.Position.Ask(s.Context(), s.ml, "ml", wire.PositionRequest{Durable: "0", Filter: "other"}, 0)
	require.NoError(s, err, "names and limits are each queue's own")

	// These events are more, and larger, than one page holds.
	js, subject := must(jetstream.New(s.operator)), events.Subject("web", "many", "other")
	for n := range 300 {
		must(js.Publish(s.Context(), subject, fmt.Appendf(nil, `[%d,%s0]`, n, strings.Repeat("0,", n/297*200_000))))
	}
	for n, after := 0, uint64(0); n < 300; {
		page := must(query.Events.Ask(s.Context(), web, "web", wire.Request{Subjects: []string{subject}, After: after}, 0))
		require.NotEmpty(s, page.Items)
		for _, item := range page.Items {
			var first [1]int
			require.NoError(s, json.Unmarshal(item.Event, &first))
			require.Equal(s, n, first[0])
			n++
		}
		after = page.Next
	}
}
