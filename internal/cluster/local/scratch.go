package local

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Scratch is a data folder that lasts only as long as this process, even if the process is killed.
// A shim kills its member when the member's folder goes, so no member outlives the process either.
type Scratch struct {
	// Data is the path of the data folder.
	Data string

	// root is the temporary folder that holds Data.
	root string
	// remover is a detached shell that removes root when removerInput is closed, as it is when this process ends.
	remover      *exec.Cmd
	removerInput io.Closer
}

// removerScript waits for its input to close. It moves the data folder before removing it,
// so that no shim can add files meanwhile.
const removerScript = `trap '' HUP INT TERM
read -r _
mv -- "$MUSTER_FOLDER/data" "$MUSTER_FOLDER/removed"
rm -rf -- "$MUSTER_FOLDER"`

// NewScratch makes a data folder among the system's temporary files.
func NewScratch() (*Scratch, error) {
	root, err := os.MkdirTemp("", "muster-run-")
	if err != nil {
		return nil, err
	}
	s := &Scratch{Data: filepath.Join(root, "data"), root: root}
	if err := s.startRemover(); err != nil {
		_ = os.Remove(root) // the folder is still empty
		return nil, fmt.Errorf("start /bin/sh, which cleans up after a run: %w", err)
	}
	if err := os.Mkdir(s.Data, dirMode); err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

func (s *Scratch) startRemover() error {
	s.remover = exec.Command("/bin/sh", "-c", removerScript)
	// The script needs mv and rm, whatever PATH the members are to have.
	s.remover.Env = []string{"MUSTER_FOLDER=" + s.root, "PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	s.remover.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := s.remover.StdinPipe()
	if err != nil {
		return err
	}
	s.removerInput = input
	return s.remover.Start()
}

// Remove removes the folder without waiting for this process to end.
func (s *Scratch) Remove() {
	_ = s.removerInput.Close()
	_ = s.remover.Wait()
	_ = os.RemoveAll(s.root) // in case the remover was killed
}
