package cli

import (
	"errors"
	"io"
	"os"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type file struct {
	name string
	data []byte
}

// readFiles reads them all before any is used. "-" is standard input.
func (c *cli) readFiles(names []string) (files []file, err error) {
	for _, name := range names {
		data, err := c.readFile(name)
		if err != nil {
			return nil, exit{exitUsage, err}
		}
		files = append(files, file{name, data})
	}
	return files, nil
}

// readFile stops just past the limit, which is enough for the file to be refused.
func (c *cli) readFile(name string) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(io.LimitReader(c.stdin, events.MaxFileSize+1))
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, events.MaxFileSize+1))
	return data, errors.Join(err, f.Close())
}

func loadConfig(path string) (*config.Config, error) {
	settings, err := config.Load(path)
	if err != nil {
		return nil, exit{exitUsage, err}
	}
	return settings, nil
}

func (p *printer) faults(file string, errs, warnings []events.Fault) {
	for _, fault := range errs {
		p.line("%s", yamldoc.Describe(file, fault))
	}
	for _, fault := range warnings {
		fault.Message = "warning: " + fault.Message
		p.line("%s", yamldoc.Describe(file, fault))
	}
}
