//go:build e2e

package page_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPage(t *testing.T) {
	d := scene{startDev(t), startBrowser(t)}
	for _, test := range []struct {
		name string
		run  func(*testing.T, scene)
	}{
		{"a gang goes from queued to succeeded", queuedToSucceeded},
		{"markup stays text", markupStaysText},
		{"members and logs are bounded", bounded},
		{"every view is reached by keyboard", byKeyboard},
		{"advice", advice},
		{"themes", themes},
		{"tokens", tokens},
		{"offline", offline}, // last, since it stops Muster
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, d) })
	}
}

func queuedToSucceeded(t *testing.T, d scene) {
	list := d.open(t, d.link)
	list.do(chromedp.Click(chromedp.CSS(`nav a[href="#/gangs"]`)))
	list.see("main", "No gangs yet")
	release := d.hold(t, "holder")
	list.see("tbody tr", "holderrunning")
	id := d.submit(t, `{name: train, roles: [{count: 2, resources: {nvidia.com/gpu: 8}, command: [sh, -c, "echo done by $MUSTER_RANK"]}]}`)
	list.see("tbody tr", "trainqueued")
	list.tabTo(`a[href$="` + id + `"]`)
	list.eval("window.focused = document.activeElement, getSelection().selectAllChildren(focused)")

	one := d.open(t, d.link)
	one.eval(`window.loadedOnce = true, location.hash = "#/gangs/default/train"`)
	one.see(".heading .badge", "queued")
	one.see(".callout", "InsufficientResources")
	one.see(".callout a", "default/holder")

	release()
	one.see(".heading .badge", "succeeded")
	one.see(".timeline .badge", "succeeded")
	assert.Regexp(t, `^queued,unschedulable,.*placed,.*succeeded$`, one.eval(`[...document.querySelectorAll(".timeline .badge")].map(e => e.textContent)`))
	one.see("#log", "done by 0")
	one.see("#log", "done by 1")
	assert.Equal(t, "true", one.eval("window.loadedOnce"))

	// A new row goes above the one that has the focus and the selection.
	d.submit(t, `{name: later, roles: [{command: ["true"]}]}`)
	list.see("tbody tr:nth-child(2)", "trainsucceeded")
	assert.Equal(t, "true default/train", list.eval("`${document.activeElement === window.focused} ${getSelection()}`"))
}

// A gang's labels cannot hold markup, so the label here is a node's.
func markupStaysText(t *testing.T, d scene) {
	const markup = `<img src=x onerror=alert(1)>`
	id := d.submit(t, fmt.Sprintf(`{name: %[1]q, jobSet: %[1]q, labels: {team: vision}, roles: [{command: [printf, '%%s\n', %[1]q, "\e[31mred\e[0m \e]0;title\a \u202egnp.exe"]}]}`, markup))
	b := d.open(t, d.link)
	for _, view := range []struct{ path, selector, text string }{
		{"gangs", "tbody th", markup},
		{"nodes", ".rack h3", "rack=<img src=x>"},
		{"gangs?queue=default&search=" + markup, "tbody td", markup},
		{"gangs/" + id, "h1", markup},
		{"gangs/" + id, ".label", "team=vision"},
		{"gangs/" + id, "#log", markup},
		{"gangs/" + id, "#log", `red \u001b]0;title\u0007 \u202egnp.exe`},
	} {
		b.eval(fmt.Sprintf("location.hash = %q", "#/"+view.path))
		b.see(view.selector, view.text)
		assert.Equal(t, "0", b.eval(`document.querySelectorAll("main img").length`), view.path)
	}
}

func bounded(t *testing.T, d scene) {
	b := d.open(t, d.link)
	b.eval(`location.hash = "#/gangs/` + d.submit(t, `{roles: [{command: [seq, "5000"]}]}`) + `"`)
	b.see("main", "the last 2,000 of 5,000 lines")
	assert.Equal(t, "3001 5000", b.eval(`["first", "last"].map(end => document.querySelector("#log li:" + end + "-child").textContent).join(" ")`))

	b.eval(`location.hash = "#/gangs/` + d.submit(t, `{roles: [{count: 10000, resources: {cpu: 1}, command: ["true"]}]}`) + `"`)
	b.see(".pager", "Ranks 0 to 15 of 10,000")
	b.do(chromedp.Click(chromedp.CSS(".pager a[href]")))
	b.see(".pager", "Ranks 16 to 31 of 10,000")
}

func byKeyboard(t *testing.T, d scene) {
	release := d.hold(t, "needle")
	b := d.open(t, d.link)
	visit := func(section, selector, text string) {
		t.Helper()
		b.tabTo(`nav a[href="#/` + section + `"]`)
		b.press(kb.Enter)
		b.see(selector, text)
	}
	b.see("h1", "Queues")
	b.press(kb.Tab + kb.Enter)
	assert.Equal(t, "main #/queues", b.eval("`${document.activeElement.id} ${location.hash}`"), "the skip link")

	visit("nodes", ".node", "default/needle")
	b.tabTo(".node")
	b.press(kb.End)
	b.see("#node h2", "a-1")
	b.press(kb.ArrowLeft)
	b.see("#node h2", "a-0")
	b.see("#node", "GPU 100%")
	b.press(kb.PageUp)
	b.see("#node .badge", "cordoned")
	assert.Equal(t, "#/nodes?node=local%2Fb", b.eval("location.hash"))

	visit("advice", ".callout", "Data covers")
	visit("queues", ".share", "100% / 100% fair")

	visit("gangs", "h1", "Gangs")
	b.tabTo(".search input")
	b.press("needle")
	b.see(".pager", "1 of 1,")
	b.tabTo("tbody a")
	b.press(kb.Enter)
	b.see("h1", "default/needle")
	b.eval("history.back()")
	b.await(`document.querySelector(".search input")?.value`, "needle")
	release()
	b.see("tbody", "succeeded")
}

func advice(t *testing.T, d scene) {
	id := d.submit(t, `{name: idler, roles: [{resources: {cpu: 6, memory: 4Gi}, command: [sleep, "2"]}]}`)
	b := d.open(t, d.link, "status of 422")
	b.eval(`location.hash = "#/gangs/` + id + `"`)
	b.see(".heading .badge", "succeeded")
	b.eval(`location.hash = "#/advice?queue=default&window=5m"`)
	b.see(".sizings tr", "default/idlerGang · worker × 1CPUoversized6")
	b.see(".sizings tr", "Memoryoversized4 GiB")
	b.see(".patches pre", `"idler"`)
	b.see(".sizings thead", "Measured")
	b.eval(`location.hash = "#/advice?queue=default&after=1-0-gone"`)
	b.see(".callout", "Data covers under 1%")
}

func themes(t *testing.T, d scene) {
	const background, light, dark = "getComputedStyle(document.documentElement).backgroundColor", "rgb(244, 245, 247)", "rgb(15, 18, 23)"
	b := d.open(t, d.link)
	for _, system := range [][2]string{{"light", light}, {"dark", dark}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: system[0]}},
		})
		require.NoError(t, err)
		b.await(background, system[1])
	}
	b.tabTo("header select")
	b.press("L")
	b.await(background, light)
	b.do(chromedp.Reload())
	b.see("h1", "Queues")
	assert.Equal(t, light, b.eval(background), "the choice outlives a reload")
}

func tokens(t *testing.T, d scene) {
	for _, url := range []string{d.link, strings.Replace(d.origin, "//", "//"+d.token+"@", 1)} {
		b := d.open(t, url)
		b.see("main", "Pool default")
		assert.NotContains(t, b.eval(`[document.URL, document.cookie, JSON.stringify(localStorage), performance.getEntriesByType("resource").map(e => e.name)]`), d.token)
	}

	b := d.open(t, d.origin+"/#/nodes", "status of 401")
	b.tabTo("#token")
	b.press("wrong" + kb.Enter)
	b.see("[role=alert]", "That token was refused")
	b.press(d.token + kb.Enter)
	b.see(".map", "a-0")
}

func offline(t *testing.T, d scene) {
	b := d.open(t, d.link, "net::ERR_", "status of 50[03]")
	b.see("main", "Pool default")
	d.stop()
	b.see("#status", "Offline")
	b.see("[role=alert]", "Muster does not answer")
	b.see("main", "Pool default")
}
