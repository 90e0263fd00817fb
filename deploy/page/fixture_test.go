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
	// link is the URL that muster dev prints: origin + "/#token=" + token.
	link, origin, token string
	stop                func()
}

func startDev(t *testing.T) dev {
	t.Helper()
	d := dev{program: testbed.BuildMuster(t)}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "muster.yaml"), []byte(config), 0o600))
	out, err := os.Create(filepath.Join(dir, "out"))
	require.NoError(t, err)
	cmd := exec.Command(d.program, "dev", "--port", "0", "--data", dir, "--config", filepath.Join(dir, "muster.yaml"))
	cmd.Stdout = out
	cmd.Stderr = out
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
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
		link := regexp.MustCompile(`(http://\S+)/#token=(\S+)\n`).FindStringSubmatch(string(printed))
		if assert.NotNil(c, link, "%s", printed) {
			d.link = strings.TrimSpace(link[0])
			d.origin = link[1]
			d.token = link[2]
		}
	})
	env, err := os.ReadFile(filepath.Join(dir, "env"))
	require.NoError(t, err)
	d.nats = regexp.MustCompile(`NATS_URL=\S+`).FindString(string(env))
	return d
}

func (d dev) submit(t *testing.T, file string) (id string) {
	t.Helper()
	out := testbed.Command{Args: []string{d.program, "submit", "-o", "json", "-"}, Env: []string{d.nats}}.WithStdin(file).Run(t)
	verdict := testbed.Decode[events.Verdict](t, out)
	require.Len(t, verdict.Gangs, 1)
	return verdict.Gangs[0].ID
}

// holdAllGPUs submits a gang that takes every GPU, and succeeds once release is called.
func (d dev) holdAllGPUs(t *testing.T, name string) (release func()) {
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

// fixture is the Muster and the browser that the subtests share.
type fixture struct {
	dev
	browser context.Context
}

// tab is a browser tab. It shares no storage with any other tab.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// open opens a new tab. Any console message that matches none of the expected patterns fails the test.
// That includes exceptions, failed requests and violations of the content security policy.
func (f fixture) open(t *testing.T, url string, expected ...string) tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(f.browser, chromedp.WithNewBrowserContext())
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			isExpected := len(expected) > 0 && regexp.MustCompile(strings.Join(expected, "|")).MatchString(m.Text)
			if !isExpected {
				t.Errorf("the console has: %s (%s)", m.Text, m.URL)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		reading.Wait()
	})
	page := tab{t, ctx}
	page.do(chromedp.Navigate(url))
	return page
}

func (page tab) do(steps ...chromedp.Action[chromedp.Void]) {
	page.t.Helper()
	require.NoError(page.t, chromedp.Do(page.ctx, steps...))
}

func (page tab) eval(expression string) string {
	page.t.Helper()
	value, err := chromedp.Run(page.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(page.t, err)
	return value
}

// await waits until an expression's value contains a text.
func (page tab) await(expression, text string) {
	page.t.Helper()
	testbed.Eventually(page.t, func(c assert.TestingT) {
		// The evaluation fails while a page loads.
		value, err := chromedp.Run(page.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if assert.NoError(c, err) {
			assert.Contains(c, value, text, expression)
		}
	})
}

// awaitText waits for a text in the elements that a selector finds.
func (page tab) awaitText(selector, text string) {
	page.t.Helper()
	page.await(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector), text)
}

func (page tab) press(keys string) {
	page.t.Helper()
	page.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until the element that a selector finds has the focus, and checks that the focus is visible.
func (page tab) tabTo(selector string) {
	page.t.Helper()
	page.await(fmt.Sprintf("!!document.querySelector(%q)", selector), "true")
	for range 100 {
		page.press(kb.Tab)
		if page.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			assert.Equal(page.t, "solid", page.eval("getComputedStyle(document.activeElement).outlineStyle"), selector)
			return
		}
	}
	page.t.Fatalf("Tab never reaches %s", selector)
}
