package cli

import (
	"os"
	"os/user"

	"github.com/muster-scheduler/muster/events"
)

// submitter returns MUSTER_SUBMITTER if that is set, even to nothing, and otherwise the name of the user.
func submitter() (string, error) {
	if name, isSet := os.LookupEnv("MUSTER_SUBMITTER"); isSet {
		if err := events.CheckSubmitter(name); err != nil {
			return "", usageErrorf("MUSTER_SUBMITTER: %v", err)
		}
		return name, nil
	}
	return userName(), nil
}

// userName is empty if the user has no name that will do, as in many containers. That is no reason not to submit.
func userName() string {
	current, err := user.Current()
	if err != nil || events.CheckSubmitter(current.Username) != nil {
		return ""
	}
	return current.Username
}
