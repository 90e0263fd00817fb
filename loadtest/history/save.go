package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// The files of a saved history.
const (
	summaryFile     = "history.json"
	submissionsFile = "submissions.jsonl"
	cancelsFile     = "cancels.jsonl"
	eventsFile      = "events.jsonl"
	runsFile        = "runs.jsonl"
	jobsFile        = "jobs.jsonl"
	objectsFile     = "objects.jsonl"
	allocationsFile = "allocations.jsonl"
)

// Save writes the history to a folder. Each item is one line of JSON, so that grep finds everything about a gang.
func (h *History) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(
		writeLines(filepath.Join(dir, summaryFile), []*History{h}),
		writeLines(filepath.Join(dir, submissionsFile), h.Submissions),
		writeLines(filepath.Join(dir, cancelsFile), h.Cancels),
		writeLines(filepath.Join(dir, eventsFile), h.Events),
		writeLines(filepath.Join(dir, runsFile), h.Runs),
		writeLines(filepath.Join(dir, jobsFile), h.Jobs),
		writeLines(filepath.Join(dir, objectsFile), h.Objects),
		writeLines(filepath.Join(dir, allocationsFile), h.Allocations),
	)
}

// Load reads what [History.Save] wrote. It refuses an incomplete history, since checking that would prove nothing.
func Load(dir string) (*History, error) {
	var summaries []*History
	if err := readLines(filepath.Join(dir, summaryFile), &summaries); err != nil {
		return nil, fmt.Errorf("%s is not a saved history: %w", dir, err)
	}
	if len(summaries) != 1 || summaries[0] == nil {
		return nil, fmt.Errorf("%s is not a saved history: %s must hold one object", dir, summaryFile)
	}
	loaded := summaries[0]
	if loaded.Incomplete != "" {
		return nil, fmt.Errorf("%s cannot be checked; make the load again: %s", dir, loaded.Incomplete)
	}
	return loaded, errors.Join(
		readLines(filepath.Join(dir, submissionsFile), &loaded.Submissions),
		readLines(filepath.Join(dir, cancelsFile), &loaded.Cancels),
		readLines(filepath.Join(dir, eventsFile), &loaded.Events),
		readLines(filepath.Join(dir, runsFile), &loaded.Runs),
		readLinesIfPresent(filepath.Join(dir, jobsFile), &loaded.Jobs),
		readLinesIfPresent(filepath.Join(dir, objectsFile), &loaded.Objects),
		readLinesIfPresent(filepath.Join(dir, allocationsFile), &loaded.Allocations),
	)
}

func writeLines[T any](path string, items []T) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffer)
	for _, item := range items {
		if err := encoder.Encode(item); err != nil {
			return errors.Join(err, buffer.Flush(), file.Close())
		}
	}
	return errors.Join(buffer.Flush(), file.Close())
}

// readLinesIfPresent is for the files that a history from the first release lacks.
func readLinesIfPresent[T any](path string, items *[]T) error {
	err := readLines(path, items)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// UnmarshalJSON also reads a node as the first release saved it, which said only whether the node is local.
func (n *Node) UnmarshalJSON(data []byte) error {
	type fields Node
	var saved struct {
		fields
		Local bool `json:"local"`
	}
	saved.Platform = Simulated
	err := json.Unmarshal(data, &saved)
	if saved.Local {
		saved.Platform = Local
	}
	*n = Node(saved.fields)
	return err
}

func readLines[T any](path string, items *[]T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	decoder := json.NewDecoder(file)
	for line := 1; ; line++ {
		var item T
		err := decoder.Decode(&item)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, line, err)
		}
		*items = append(*items, item)
	}
}
