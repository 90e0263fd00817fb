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
	f := fixture{startDev(t), startBrowser(t)}
	for _, test := range []struct {
		name string
		run  func(*testing.T, fixture)
	}{
		{"a gang goes from queued to succeeded", testQueuedToSucceeded},
		{"markup stays text", testMarkupStaysText},
		{"members and logs are bounded", testLongListsAreBounded},
		{"every view is reached by keyboard", testKeyboard},
		{"advice", testAdvice},
		{"themes", testThemes},
		{"tokens", testTokens},
		{"offline", testOffline}, // This must be last, since it stops Muster.
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, f) })
	}
}

func testQueuedToSucceeded(t *testing.T, f fixture) {
	list := f.open(t, f.link)
	list.do(chromedp.Click(chromedp.CSS(`nav a[href="#/gangs"]`)))
	list.awaitText("main", "No gangs yet")
	release := f.holdAllGPUs(t, "holder")
	list.awaitText("tbody tr", "holderrunning")
	id := f.submit(t, `{name: train, roles: [{count: 2, resources: {nvidia.com/gpu: 8}, command: [sh, -c, "echo done by $MUSTER_RANK"]}]}`)
	list.awaitText("tbody tr", "trainqueued")
	list.tabTo(`a[href$="` + id + `"]`)
	list.eval("window.focused = document.activeElement, getSelection().selectAllChildren(focused)")

	detail := f.open(t, f.link)
	detail.eval(`window.loadedOnce = true, location.hash = "#/gangs/default/train"`)
	detail.awaitText(".heading .badge", "queued")
	detail.awaitText(".callout", "InsufficientResources")
	detail.awaitText(".callout a", "default/holder")

	release()
	detail.awaitText(".heading .badge", "succeeded")
	detail.awaitText(".timeline .badge", "succeeded")
	assert.Regexp(t, `^queued,unschedulable,.*placed,.*succeeded$`, detail.eval(`[...document.querySelectorAll(".timeline .badge")].map(e => e.textContent)`))
	detail.awaitText("#log", "done by 0")
	detail.awaitText("#log", "done by 1")
	assert.Equal(t, "true", detail.eval("window.loadedOnce"))

	// A new row goes above the one that has the focus and the selection.
	f.submit(t, `{name: later, roles: [{command: ["true"]}]}`)
	list.awaitText("tbody tr:nth-child(2)", "trainsucceeded")
	assert.Equal(t, "true default/train", list.eval("`${document.activeElement === window.focused} ${getSelection()}`"))
}

// A gang's labels cannot hold markup, so the label here is a node's.
func testMarkupStaysText(t *testing.T, f fixture) {
	const markup = `<img src=x onerror=alert(1)>`
	id := f.submit(t, fmt.Sprintf(`{name: %[1]q, jobSet: %[1]q, labels: {team: vision}, roles: [{command: [printf, '%%s\n', %[1]q, "\e[31mred\e[0m \e]0;title\a \u202egnp.exe"]}]}`, markup))
	page := f.open(t, f.link)
	for _, view := range []struct{ path, selector, text string }{
		{"gangs", "tbody th", markup},
		{"nodes", ".rack h3", "rack=<img src=x>"},
		{"gangs?queue=default&search=" + markup, "tbody td", markup},
		{"gangs/" + id, "h1", markup},
		{"gangs/" + id, ".label", "team=vision"},
		{"gangs/" + id, "#log", markup},
		{"gangs/" + id, "#log", `red \u001b]0;title\u0007 \u202egnp.exe`},
	} {
		page.eval(fmt.Sprintf("location.hash = %q", "#/"+view.path))
		page.awaitText(view.selector, view.text)
		assert.Equal(t, "0", page.eval(`document.querySelectorAll("main img").length`), view.path)
	}
}

func testLongListsAreBounded(t *testing.T, f fixture) {
	page := f.open(t, f.link)
	page.eval(`location.hash = "#/gangs/` + f.submit(t, `{roles: [{command: [seq, "5000"]}]}`) + `"`)
	page.awaitText("main", "the last 2,000 of 5,000 lines")
	assert.Equal(t, "3001 5000", page.eval(`["first", "last"].map(end => document.querySelector("#log li:" + end + "-child").textContent).join(" ")`))

	page.eval(`location.hash = "#/gangs/` + f.submit(t, `{roles: [{count: 10000, resources: {cpu: 1}, command: ["true"]}]}`) + `"`)
	page.awaitText(".pager", "Ranks 0 to 15 of 10,000")
	page.do(chromedp.Click(chromedp.CSS(".pager a[href]")))
	page.awaitText(".pager", "Ranks 16 to 31 of 10,000")
}

func testKeyboard(t *testing.T, f fixture) {
	release := f.holdAllGPUs(t, "needle")
	page := f.open(t, f.link)
	visit := func(section, selector, text string) {
		t.Helper()
		page.tabTo(`nav a[href="#/` + section + `"]`)
		page.press(kb.Enter)
		page.awaitText(selector, text)
	}
	page.awaitText("h1", "Queues")
	page.press(kb.Tab + kb.Enter)
	assert.Equal(t, "main #/queues", page.eval("`${document.activeElement.id} ${location.hash}`"), "the skip link")

	visit("nodes", ".node", "default/needle")
	page.tabTo(".node")
	page.press(kb.End)
	page.awaitText("#node h2", "a-1")
	page.press(kb.ArrowLeft)
	page.awaitText("#node h2", "a-0")
	page.awaitText("#node", "GPU 100%")
	page.press(kb.PageUp)
	page.awaitText("#node .badge", "cordoned")
	assert.Equal(t, "#/nodes?node=local%2Fb", page.eval("location.hash"))

	visit("advice", ".callout", "Data covers")
	visit("queues", ".share", "100% / 100% fair")

	visit("gangs", "h1", "Gangs")
	page.tabTo(".search input")
	page.press("needle")
	page.awaitText(".pager", "1 of 1,")
	page.tabTo("tbody a")
	page.press(kb.Enter)
	page.awaitText("h1", "default/needle")
	page.eval("history.back()")
	page.await(`document.querySelector(".search input")?.value`, "needle")
	release()
	page.awaitText("tbody", "succeeded")
}

func testAdvice(t *testing.T, f fixture) {
	id := f.submit(t, `{name: idler, roles: [{resources: {cpu: 6, memory: 4Gi}, command: [sleep, "2"]}]}`)
	page := f.open(t, f.link, "status of 422")
	page.eval(`location.hash = "#/gangs/` + id + `"`)
	page.awaitText(".heading .badge", "succeeded")
	page.eval(`location.hash = "#/advice?queue=default&window=5m"`)
	page.awaitText(".sizings tr", "default/idlerGang · worker × 1CPUoversized6")
	page.awaitText(".sizings tr", "Memoryoversized4 GiB")
	page.awaitText(".patches pre", `"idler"`)
	page.awaitText(".sizings thead", "Measured")
	page.eval(`location.hash = "#/advice?queue=default&after=1-0-gone"`)
	page.awaitText(".callout", "Data covers under 1%")
}

func testThemes(t *testing.T, f fixture) {
	const background, light, dark = "getComputedStyle(document.documentElement).backgroundColor", "rgb(244, 245, 247)", "rgb(15, 18, 23)"
	page := f.open(t, f.link)
	for _, system := range [][2]string{{"light", light}, {"dark", dark}} {
		_, err := chromedp.Call(page.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: system[0]}},
		})
		require.NoError(t, err)
		page.await(background, system[1])
	}
	page.tabTo("header select")
	page.press("L")
	page.await(background, light)
	page.do(chromedp.Reload())
	page.awaitText("h1", "Queues")
	assert.Equal(t, light, page.eval(background), "the choice outlives a reload")
}

func testTokens(t *testing.T, f fixture) {
	for _, url := range []string{f.link, strings.Replace(f.origin, "//", "//"+f.token+"@", 1)} {
		page := f.open(t, url)
		page.awaitText("main", "Pool default")
		assert.NotContains(t, page.eval(`[document.URL, document.cookie, JSON.stringify(localStorage), performance.getEntriesByType("resource").map(e => e.name)]`), f.token)
	}

	page := f.open(t, f.origin+"/#/nodes", "status of 401")
	page.tabTo("#token")
	page.press("wrong" + kb.Enter)
	page.awaitText("[role=alert]", "That token was refused")
	page.press(f.token + kb.Enter)
	page.awaitText(".map", "a-0")
}

func testOffline(t *testing.T, f fixture) {
	page := f.open(t, f.link, "net::ERR_", "status of 50[03]")
	page.awaitText("main", "Pool default")
	f.stop()
	page.awaitText("#status", "Offline")
	page.awaitText("[role=alert]", "Muster does not answer")
	page.awaitText("main", "Pool default")
}
