package jobfile

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxSlurmTextBytes = 1024
	// Slurm keeps numbers in 16 or 32 bits, and reserves the two highest values.
	maxSlurmUint16 = math.MaxUint16 - 2
	maxSlurmUint32 = math.MaxUint32 - 2
)

// slurmSyntax is the form that the text of a Slurm option must have. Slurm itself parses most options further.
type slurmSyntax struct {
	pattern *regexp.Regexp
	remedy  string
}

const (
	hostRangePattern = `\d{1,9}(-\d{1,9})?`
	// hostPattern matches one entry of a host list, such as gpu-7 or n[1-3,5].
	hostPattern = `\w([\w.-]|\[` + hostRangePattern + `(,` + hostRangePattern + `)*\])*`
)

var (
	nameSyntax = slurmSyntax{
		pattern: regexp.MustCompile(`^` + config.SlurmName + `$`),
		remedy:  config.SlurmNameRule,
	}
	nameListSyntax = slurmSyntax{
		pattern: regexp.MustCompile(`^` + config.SlurmName + `(,` + config.SlurmName + `)*$`),
		remedy:  config.SlurmNameRule + ", with commas between names",
	}
	featuresSyntax = slurmSyntax{
		pattern: regexp.MustCompile(`^[\w.:=&|,*()\[\]-]+$`),
		remedy:  "write features as for sbatch --constraint, such as a&(b|c), with no spaces",
	}
	absolutePathSyntax = slurmSyntax{
		pattern: regexp.MustCompile(`^/`),
		remedy:  "begin the path with /",
	}
	// hostListSyntax allows no slash, because Slurm takes a host list with a slash as the name of a file to read.
	hostListSyntax = slurmSyntax{
		pattern: regexp.MustCompile(`^` + hostPattern + `(,` + hostPattern + `)*$`),
		remedy:  "write a host list, such as n[1-3,5],gpu-7",
	}
)

func (s slurmSyntax) read(at *yamldoc.Value) string {
	text := readText(at, maxSlurmTextBytes)
	if text != "" && !s.pattern.MatchString(text) {
		at.Errorf("%q is not valid here; %s", text, s.remedy)
	}
	return text
}

var (
	hostListEntry   = regexp.MustCompile(hostPattern)
	bracketedRanges = regexp.MustCompile(`\[(.*?)\]`)
)

// readHostList limits the number of hosts that a list stands for, because slurmctld
// expands the list. For example, r[1-2]n[1-3],gpu-7 stands for 7 hosts.
func readHostList(at *yamldoc.Value) string {
	list := hostListSyntax.read(at)
	if list == "" || at.Faulty() {
		return list
	}
	total := 0.0 // A product of ranges can overflow any integer type.
	for _, entry := range hostListEntry.FindAllString(list, -1) {
		hosts := 1.0
		for _, match := range bracketedRanges.FindAllStringSubmatch(entry, -1) {
			hosts *= countNumbersInRanges(at, match[1])
		}
		total += hosts
	}
	if total > model.MaxSize {
		at.Errorf("this names more than the limit of %d nodes; list fewer", model.MaxSize)
	}
	return list
}

// countNumbersInRanges returns 4 for "1-3,5".
func countNumbersInRanges(at *yamldoc.Value, ranges string) float64 {
	count := 0.0
	for oneRange := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(oneRange, "-")
		// Neither conversion can fail, since hostRangePattern allows only up to nine digits.
		low, _ := strconv.Atoi(from)
		high, _ := strconv.Atoi(cmp.Or(to, from))
		if high < low {
			at.Errorf("the range %s runs backwards; put the lower number first", oneRange)
		}
		count += float64(high - low + 1)
	}
	return count
}
