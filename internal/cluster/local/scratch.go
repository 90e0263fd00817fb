package local

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Scratch is a data folder that lasts only as long as this process, even if that is
// killed. A shim kills its member when its folder goes, so no member outlives it either.
type Scratch struct {
	Data    string
	root    string
	sweeper *exec.Cmd
	input   io.Closer
}

// The sweeper waits for its input to close. It moves the folder first, so that
// no shim can add to what it is removing.
const sweeperScript = `trap '' HUP INT TERM
read -r _
mv -- "$MUSTER_FOLDER/data" "$MUSTER_FOLDER/removed"
rm -rf -- "$MUSTER_FOLDER"`

// NewScratch makes one among the system's temporary files.
func NewScratch() (*Scratch, error) {
	root, err := os.MkdirTemp("", "muster-run-")
	if err != nil {
		return nil, err
	}
	s := &Scratch{Data: filepath.Join(root, "data"), root: root, sweeper: exec.Command("/bin/sh", "-c", sweeperScript)}
	if err := s.startSweeper(); err != nil {
		_ = os.Remove(root) // it is empty
		return nil, fmt.Errorf("start /bin/sh, which cleans up after a run: %w", err)
	}
	if err := os.Mkdir(s.Data, dirMode); err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

func (s *Scratch) startSweeper() (err error) {
	// It needs mv and rm, whatever PATH the members are to have.
	s.sweeper.Env = []string{"MUSTER_FOLDER=" + s.root, "PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	s.sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	s.input, err = s.sweeper.StdinPipe()
	if err != nil {
		return err
	}
	return s.sweeper.Start()
}

// Remove removes the folder now.
func (s *Scratch) Remove() {
	_ = s.input.Close()
	_ = s.sweeper.Wait()
	_ = os.RemoveAll(s.root) // in case the sweeper was killed
}
