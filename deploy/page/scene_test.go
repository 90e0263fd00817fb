//go:build e2e

// Package page_test drives the web page in headless Chromium, against "muster dev".
package page_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
)

const config = `
pools: [{name: default, topology: [rack]}]
clusters:
  - name: local
    local:
      nodes:
        - {name: a, count: 2, labels: {rack: a}, resources: {cpu: 8, memory: 8Gi, nvidia.com/gpu: 8}}
        - {name: b, labels: {rack: "<img src=x>"}, resources: {cpu: 8}, cordoned: true}
`

// dev is a running "muster dev".
type dev struct {
	program, nats string
	// link is as printed. It is origin + "/#token=" + token.
	link, origin, token string
	stop                func()
}

func startDev(t *testing.T) dev {
	t.Helper()
	d, dir := dev{program: testbed.BuildMuster(t)}, t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "muster.yaml"), []byte(config), 0o600))
	out, err := os.Create(filepath.Join(dir, "out"))
	require.NoError(t, err)
	cmd := exec.Command(d.program, "dev", "--port", "0", "--data", dir, "--config", filepath.Join(dir, "muster.yaml"))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, out, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	require.NoError(t, out.Close())
	d.stop = sync.OnceFunc(func() {
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, cmd.Wait())
	})
	t.Cleanup(d.stop)

	testbed.Eventually(t, func(c assert.TestingT) {
		printed, err := os.ReadFile(out.Name())
		require.NoError(t, err)
		if link := regexp.MustCompile(`(http://\S+)/#token=(\S+)\n`).FindStringSubmatch(string(printed)); assert.NotNil(c, link, "%s", printed) {
			d.link, d.origin, d.token = strings.TrimSpace(link[0]), link[1], link[2]
		}
	})
	env, err := os.ReadFile(filepath.Join(dir, "env"))
	require.NoError(t, err)
	d.nats = regexp.MustCompile(`NATS_URL=\S+`).FindString(string(env))
	return d
}

func (d dev) submit(t *testing.T, file string) (id string) {
	t.Helper()
	out := testbed.Command{Args: []string{d.program, "submit", "-o", "json", "-"}, Env: []string{d.nats}}.With(file).Run(t)
	verdict := testbed.Decode[events.Verdict](t, out)
	require.Len(t, verdict.Gangs, 1)
	return verdict.Gangs[0].ID
}

// hold submits a gang that takes every GPU, and succeeds once it is released.
func (d dev) hold(t *testing.T, name string) (release func()) {
	t.Helper()
	gate := filepath.Join(t.TempDir(), "gate")
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	d.submit(t, fmt.Sprintf(`{name: %s, roles: [{count: 2, resources: {nvidia.com/gpu: 8}, command: [sh, -c, "while [ -e %s ]; do sleep 0.1; done"]}]}`, name, gate))
	return func() { require.NoError(t, os.Remove(gate)) }
}

// startBrowser relies on chromedp to pass --no-sandbox as root, and only then.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	require.NoError(t, err, "install Chromium, or name it in $CHROMIUM")
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(stop)
	ctx, cancel := chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(ctx))
	return ctx
}

// scene is Muster and a browser, which the tests share.
type scene struct {
	dev
	browser context.Context
}

// tab shares no storage with any other.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// open fails the test on any console message, which includes exceptions, failed
// requests and breaches of the content security policy, unless it has an expected text.
func (s scene) open(t *testing.T, url string, expected ...string) tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(s.browser, chromedp.WithNewBrowserContext())
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if len(expected) == 0 || !regexp.MustCompile(strings.Join(expected, "|")).MatchString(m.Text) {
				t.Errorf("the console has: %s (%s)", m.Text, m.URL)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		reading.Wait()
	})
	b := tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return value
}

// await waits until an expression's value contains a text.
func (b tab) await(expression, text string) {
	b.t.Helper()
	testbed.Eventually(b.t, func(c assert.TestingT) {
		// It fails while a page loads.
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if assert.NoError(c, err) {
			assert.Contains(c, value, text, expression)
		}
	})
}

// see waits for a text in the elements that a selector finds.
func (b tab) see(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector), text)
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until the focus is on what a selector finds, and checks that this shows.
func (b tab) tabTo(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("!!document.querySelector(%q)", selector), "true")
	for range 100 {
		b.press(kb.Tab)
		if b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			assert.Equal(b.t, "solid", b.eval("getComputedStyle(document.activeElement).outlineStyle"), selector)
			return
		}
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}
