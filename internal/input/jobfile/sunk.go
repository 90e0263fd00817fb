package jobfile

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// sunkNames are SUNK's annotations, less their prefix.
var sunkNames = []string{
	"account", "comment", "constraints", "current-working-dir", "exclusive", "excluded-nodes", "group-id", "partition",
	"prefer", "priority", "qos", "required-nodes", "reservation", "segment", "timeout", "user-id", "wckey",
}

const (
	maxSlurmText = 1024
	// Slurm keeps numbers in 16 or 32 bits, and gives the two highest values meanings of their own.
	maxSlurm16 = math.MaxUint16 - 2
	maxSlurm32 = math.MaxUint32 - 2
)

// syntax is what an annotation's text may be. Slurm parses most of them further.
type syntax struct {
	pattern *regexp.Regexp
	advice  string
}

const (
	hostRange = `\d{1,9}(-\d{1,9})?`
	hostName  = `\w([\w.-]|\[` + hostRange + `(,` + hostRange + `)*\])*`
)

var (
	oneName  = syntax{regexp.MustCompile(`^` + config.SlurmName + `$`), config.SlurmNameRule}
	nameList = syntax{regexp.MustCompile(`^` + config.SlurmName + `(,` + config.SlurmName + `)*$`), config.SlurmNameRule + ", with commas between names"}
	features = syntax{regexp.MustCompile(`^[\w.:=&|,*()\[\]-]+$`), "write features as for sbatch --constraint, such as a&(b|c), with no spaces"}
	fullPath = syntax{regexp.MustCompile(`^/`), "begin the path with /"}
	// Slurm takes a host list with a slash for the name of a file to read.
	hostList = syntax{regexp.MustCompile(`^` + hostName + `(,` + hostName + `)*$`), "write a host list, such as n[1-3,5],gpu-7"}
)

func (s syntax) read(at *yamldoc.Value) string {
	value := text(at, maxSlurmText)
	if value != "" && !s.pattern.MatchString(value) {
		at.Errorf("%q is not valid here; %s", value, s.advice)
	}
	return value
}

// IntendedForSlurm is the annotation of SUNK's that key is, or is a slip for, or else "".
func IntendedForSlurm(key string) string {
	prefix, name, _ := strings.Cut(strings.ToLower(key), "/")
	if yamldoc.Closest(prefix+"/", []string{model.SunkPrefix, "sunk/", "coreweave.com/"}) == "" {
		return ""
	} else if meant := yamldoc.Closest(name, sunkNames); meant != "" {
		return model.SunkPrefix + meant
	}
	return ""
}

func isSunk(key string) bool {
	name, ok := strings.CutPrefix(key, model.SunkPrefix)
	return ok && slices.Contains(sunkNames, name)
}

// checkSunkKeys leaves no annotation of SUNK's without effect and without a word.
func checkSunkKeys(at *yamldoc.Value, annotations map[string]string, pool config.Pool) {
	for key := range annotations {
		switch prefixed := strings.HasPrefix(key, model.SunkPrefix); {
		case key == model.SlurmJobAnnotation:
		case pool.Slurm == nil:
			if prefixed {
				at.Field(key).Warnf("ignored, because Slurm does not allocate the pool %s", pool.Name)
			}
		case isSunk(key):
		case IntendedForSlurm(key) != "":
			at.Field(key).Errorf("unknown annotation; did you mean %q?", IntendedForSlurm(key))
		case prefixed:
			at.Field(key).Errorf("unknown annotation; the known ones under %s are %s", model.SunkPrefix, strings.Join(sunkNames, ", "))
		}
	}
}

// readSunk is the part of a placeholder that annotations set. An empty one counts as unset.
func (r *reader) readSunk(m member) *model.Placeholder {
	field := m.sunk
	p := &model.Placeholder{
		Partition: nameList.read(field("partition")), QoS: nameList.read(field("qos")), Reservation: nameList.read(field("reservation")),
		Constraints: features.read(field("constraints")), Prefer: features.read(field("prefer")),
		WCKey: oneName.read(field("wckey")), Comment: text(field("comment"), maxSlurmText), WorkingDir: fullPath.read(field("current-working-dir")),
		ExcludedNodes: hosts(field("excluded-nodes")), RequiredNodes: hosts(field("required-nodes")),
	}
	if at := field("exclusive"); at.Text() != "" {
		p.Exclusive = oneOf(at, "", model.ExclusiveNone, "ok", "user", "mcs", "topo")
	}
	p.Minutes, _ = whole(field("timeout"), 1, maxSeconds/60)
	p.Segment, _ = whole(field("segment"), 1, maxSlurm16)
	if p.Segment > 0 {
		checkDivides(field("segment"), m.size, int(p.Segment))
	}
	if priority, set := whole(field("priority"), 0, maxSlurm32); set {
		p.Priority = &priority
		if !r.queue.Slurm.Priority {
			field("priority").Errorf("queue %s may not set a Slurm priority; remove the annotation, or have the queue's slurm.priority set", r.queue.Name)
		}
	}
	r.readIdentity(m, p)
	if access := r.queue.Slurm; len(access.Partitions) > 0 {
		r.checkListed(field("partition"), "partition", "partitions", access.Partitions)
		r.checkListed(field("qos"), "QoS", "qos", access.QoS)
		r.checkListed(field("reservation"), "reservation", "reservations", access.Reservations)
		p.Partition = cmp.Or(p.Partition, access.Partitions[0])
		if len(access.QoS) > 0 {
			p.QoS = cmp.Or(p.QoS, access.QoS[0])
		}
	}
	return p
}

// checkListed refuses each name in an annotation that the queue does not list under a key.
func (r *reader) checkListed(at *yamldoc.Value, what, key string, listed []string) {
	for _, name := range model.SlurmNames(at.Text()) {
		if !slices.Contains(listed, name) {
			at.Errorf("queue %s may not use the Slurm %s %q; remove it, or have it listed in the queue's slurm.%s", r.queue.Name, what, name, key)
		}
	}
}

// readIdentity keeps a tenant from being anyone in Slurm that its queue does not list.
func (r *reader) readIdentity(m member, p *model.Placeholder) {
	access := r.queue.Slurm
	p.User = r.choose(m.sunk("user-id"), "user", id(m.sunk("user-id")), decimals(access.Users))
	groups := decimals(access.Groups)
	if len(groups) == 0 && p.User != "" {
		groups = []string{p.User}
	}
	p.Group = r.choose(m.sunk("group-id"), "group", id(m.sunk("group-id")), groups)
	p.Account = r.choose(m.sunk("account"), "account", oneName.read(m.sunk("account")), access.Accounts)
}

func (r *reader) choose(at *yamldoc.Value, what, choice string, allowed []string) string {
	if len(allowed) > 0 {
		choice = cmp.Or(choice, allowed[0])
		r.checkAllowed(at, "Slurm "+what, choice, allowed)
	} else if choice != "" {
		at.Errorf("queue %s may not choose a Slurm %s; remove the annotation, or have %s listed in the queue's slurm.%[2]ss", r.queue.Name, what, choice)
	}
	return choice
}

func id(at *yamldoc.Value) string {
	if n, set := whole(at, 0, maxSlurm32); set {
		return strconv.FormatInt(n, 10)
	}
	return ""
}

func decimals(ids []uint32) (texts []string) {
	for _, id := range ids {
		texts = append(texts, strconv.FormatUint(uint64(id), 10))
	}
	return texts
}

func whole(at *yamldoc.Value, least, most int64) (n int64, set bool) {
	if at.Text() == "" {
		return 0, false
	}
	n, err := strconv.ParseInt(at.Text(), 10, 64)
	if err != nil || n < least || n > most {
		at.Errorf("expected a whole number from %d to %d, but found %q", least, most, at.Text())
		return 0, false
	}
	return n, true
}

var (
	oneHost  = regexp.MustCompile(hostName)
	brackets = regexp.MustCompile(`\[(.*?)\]`)
)

// hosts bounds what a host list stands for, since slurmctld spells it out.
func hosts(at *yamldoc.Value) string {
	list := hostList.read(at)
	if list == "" || at.Faulty() {
		return list
	}
	total := 0.0 // a product of ranges can pass any integer
	for _, host := range oneHost.FindAllString(list, -1) {
		names := 1.0
		for _, ranges := range brackets.FindAllStringSubmatch(host, -1) {
			names *= countRanges(at, ranges[1])
		}
		total += names
	}
	if total > model.MaxSize {
		at.Errorf("this names more than the limit of %d nodes; list fewer", model.MaxSize)
	}
	return list
}

func countRanges(at *yamldoc.Value, ranges string) (n float64) {
	for run := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(run, "-")
		low, _ := strconv.Atoi(from) // the syntax allows only a few digits
		high, _ := strconv.Atoi(cmp.Or(to, from))
		if high < low {
			at.Errorf("the range %s runs backwards; put the lower number first", run)
		}
		n += float64(high - low + 1)
	}
	return n
}
