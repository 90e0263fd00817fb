package advice

// The kinds of owner that are not controllers.
const (
	KindGang = "Gang"
	KindPod  = "Pod"
)

// ownerKind is what is known of one kind of owner. The zero value stands for any kind that is not in ownerKinds.
type ownerKind struct {
	// oneTemplate says that all the Pods, or all the members of a gang's role, are made from one template.
	oneTemplate bool
	// longLived says that the workload never ends by itself. A few minutes of samples then say little about it,
	// and if its samples have stopped, it was deleted or scaled to zero.
	longLived bool
	// podSpecPath is the path to the Pod's spec in the object. It is nil if the kind is not worth patching or cannot be patched.
	podSpecPath []string
}

var templateSpecPath = []string{"spec", "template", "spec"}

var ownerKinds = map[string]ownerKind{
	"Deployment":            {oneTemplate: true, longLived: true, podSpecPath: templateSpecPath},
	"StatefulSet":           {oneTemplate: true, longLived: true, podSpecPath: templateSpecPath},
	"DaemonSet":             {oneTemplate: true, longLived: true, podSpecPath: templateSpecPath},
	"ReplicaSet":            {oneTemplate: true, longLived: true},
	"CronJob":               {oneTemplate: true, podSpecPath: []string{"spec", "jobTemplate", "spec", "template", "spec"}},
	"ReplicationController": {oneTemplate: true},
	"Job":                   {oneTemplate: true},
	KindPod:                 {oneTemplate: true},
	KindGang:                {oneTemplate: true},
}

// HasOneTemplate reports whether all the Pods of a kind of owner, or all the members of a gang's role, are made from one template.
func HasOneTemplate(kind string) bool { return ownerKinds[kind].oneTemplate }

func (u Usage) isLongLived() bool { return ownerKinds[u.Kind].longLived }
