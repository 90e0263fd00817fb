package cli

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// inputFile is a file that is named on the command line.
type inputFile struct {
	name string
	data []byte
}

// readFiles reads all the files at once, so that a missing file stops the command before it has used any.
func (c *cli) readFiles(names []string) ([]inputFile, error) {
	var files []inputFile
	for _, name := range names {
		data, err := c.readFile(name)
		if err != nil {
			return nil, exitError{exitUsage, err}
		}
		files = append(files, inputFile{name, data})
	}
	return files, nil
}

// readFile reads a file, or standard input for "-". It stops one byte past
// the size limit, which is enough for the file to be rejected as too large.
func (c *cli) readFile(name string) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(io.LimitReader(c.stdin, events.MaxFileSize+1))
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, events.MaxFileSize+1))
	return data, errors.Join(err, file.Close())
}

func loadConfig(path string) (*config.Config, error) {
	settings, err := config.Load(path)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	return settings, nil
}

// defaultDataDir returns a command's folder under the user's XDG state directory.
func defaultDataDir(command string) string {
	home, _ := os.UserHomeDir() // With no home directory, the path is relative.
	stateHome := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state"))
	return filepath.Join(stateHome, "muster", command)
}
