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

// Save writes the history to a folder, with a line of JSON for each thing so that grep finds a gang.
func (h *History) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(
		write(dir, "history.json", []*History{h}),
		write(dir, "submissions.jsonl", h.Submissions),
		write(dir, "cancels.jsonl", h.Cancels),
		write(dir, "events.jsonl", h.Events),
		write(dir, "runs.jsonl", h.Runs),
	)
}

// Load reads what [History.Save] wrote. It refuses a history that is not whole, which would prove nothing.
func Load(dir string) (*History, error) {
	var heads []*History
	if err := read(dir, "history.json", &heads); err != nil {
		return nil, fmt.Errorf("%s is not a saved history: %w", dir, err)
	} else if len(heads) != 1 || heads[0] == nil {
		return nil, fmt.Errorf("%s is not a saved history: history.json must hold one object", dir)
	}
	h := heads[0]
	if h.Flaw != "" {
		return nil, fmt.Errorf("%s cannot be checked; make the load again: %s", dir, h.Flaw)
	}
	return h, errors.Join(
		read(dir, "submissions.jsonl", &h.Submissions),
		read(dir, "cancels.jsonl", &h.Cancels),
		read(dir, "events.jsonl", &h.Events),
		read(dir, "runs.jsonl", &h.Runs),
	)
}

func write[T any](dir, name string, items []T) error {
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffer)
	for i := 0; i < len(items) && err == nil; i++ {
		err = encoder.Encode(items[i])
	}
	return errors.Join(err, buffer.Flush(), file.Close())
}

func read[T any](dir, name string, items *[]T) error {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	for decoder := json.NewDecoder(file); ; {
		var item T
		if err := decoder.Decode(&item); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s:%d: %w", file.Name(), len(*items)+1, err)
		}
		*items = append(*items, item)
	}
}
