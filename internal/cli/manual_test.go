package cli_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/cli"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// readManual returns the text of each page, by its path from the repository's root.
func readManual(t *testing.T) map[string]string {
	docs, err := filepath.Glob(testkit.Path("docs/*.md"))
	require.NoError(t, err)
	pages := map[string]string{"README.md": "", "examples/README.md": ""}
	for _, path := range docs {
		pages["docs/"+filepath.Base(path)] = ""
	}
	for name := range pages {
		text, err := os.ReadFile(testkit.Path(name))
		require.NoError(t, err)
		pages[name] = string(text)
	}
	return pages
}

// A shell block that is marked "sh quick" needs only the examples and muster dev.
var shellBlock = regexp.MustCompile("(?ms)^```sh( quick)?\n(.*?)^```")

func TestTheManualsQuickCommandsRun(t *testing.T) {
	// The test starts muster dev itself, on a free port, and does not test the go command.
	skippedCommands := regexp.MustCompile(`(?m)^(muster dev|go install|go test)\b.*$`)
	scripts := map[string]string{}
	for name, text := range readManual(t) {
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			if block[1] != "" {
				scripts[name] += strings.ReplaceAll(skippedCommands.ReplaceAllString(block[2], ""), "go run ./cmd/muster", "muster")
			}
		}
	}
	require.Contains(t, scripts, "README.md")
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, tool := range regexp.MustCompile(`\b(curl|jq)\b`).FindAllString(script, -1) {
				if _, err := exec.LookPath(tool); err != nil {
					t.Skipf("%s is not installed", tool)
				}
			}
			home := t.TempDir()
			require.NoError(t, os.Symlink(testkit.Path("examples"), filepath.Join(home, "examples")))
			command := func(name string, args ...string) *exec.Cmd {
				cmd := exec.Command(name, args...)
				cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
				cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
				return cmd
			}
			dev := command("muster", "dev", "--port", "0")
			dev.Stdout, dev.Stderr = nil, nil
			require.NoError(t, dev.Start())
			defer func() { assert.NoError(t, dev.Wait()) }()
			defer func() { assert.NoError(t, dev.Process.Signal(os.Interrupt)) }()
			testkit.Until(t, "muster dev is ready", func() bool {
				_, err := os.Stat(filepath.Join(home, ".local/state/muster/dev/env"))
				return err == nil
			})
			// Unless it is told to, curl takes an HTTP error for success.
			require.NoError(t, command("bash", "-euxo", "pipefail", "-c", `curl() { command curl --fail "$@"; }`+"\n"+script).Run())
			// Members outlive muster dev, and would write in home while it is removed.
			testkit.Until(t, "every gang has ended", func() bool {
				list := command("muster", "list", "-o", "json")
				list.Stdout = nil
				text, err := list.Output()
				require.NoError(t, err)
				var gangs struct{ Items []query.Gang }
				require.NoError(t, json.Unmarshal(text, &gangs))
				return !slices.ContainsFunc(gangs.Items, func(g query.Gang) bool { return !g.State.Final() })
			})
		})
	}
}

func TestTheManualsCommandsAndFlagsExist(t *testing.T) {
	call := regexp.MustCompile(`(?m)(?:^|cmd/|-- |gateway )muster ([^#&|<>\n]+)`)
	calls := 0
	for name, text := range readManual(t) {
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			for _, found := range call.FindAllStringSubmatch(block[2], -1) {
				var output bytes.Buffer
				code := cli.Main(append(strings.Fields(found[1]), "--help"), nil, &output, &output)
				assert.Zero(t, code, "%s: muster %s: %s", name, found[1], &output)
				calls++
			}
		}
	}
	assert.Greater(t, calls, 20)
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := readManual(t)
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`), regexp.MustCompile(`(?m)^#+ (.+)$`)
	for name, text := range pages {
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target := name
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(name), found[1])
			}
			_, err := os.Stat(testkit.Path(target))
			require.NoError(t, err, name)
			anchors := []string{""}
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(title[1]), "")
				anchors = append(anchors, "#"+strings.ReplaceAll(words, " ", "-"))
			}
			assert.Contains(t, anchors, found[2], "%s links to %s", name, target)
		}
		if strings.HasPrefix(name, "docs/") {
			assert.Contains(t, pages["README.md"], "("+name+")", "the README's table lacks a page")
		}
	}
}
