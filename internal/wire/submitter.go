package wire

import (
	"maps"
	"slices"
	"strings"
)

const (
	submitterExtension = "submitter"
	// submitterHeader is for a bare job file, which any header that begins with ce- would make a CloudEvent.
	submitterHeader = "Muster-Submitter"
)

// findSubmitter prefers the CloudEvent's attribute to the message's header.
func findSubmitter(attributes map[string]string, header map[string][]string) string {
	if submitter := attributes[submitterExtension]; submitter != "" {
		return submitter
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if strings.EqualFold(name, submitterHeader) {
			return strings.Join(header[name], ",")
		}
	}
	return ""
}
