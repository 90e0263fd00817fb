package network

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// built returns the objects of a gang of one, and a function that writes JOB for the job id in a name.
func built(template *model.Template) (*builder, func(string) string) {
	record := &gang.Record{ID: ids.Gang(ids.Submission(time.Now(), 1), 0), Attempt: 1}
	b := &builder{
		attempt:  cluster.AttemptOf(record),
		member:   cluster.Member{Template: template, Record: record},
		pod:      &corev1.Pod{},
		settings: config.Ingress{HostnameSuffix: "test"},
	}
	b.member.Namespace = "ml"
	b.build()
	return b, strings.NewReplacer(b.member.JobID(), "JOB").Replace
}

func TestAHostIsNamedAfterTheContainerThatServesItsPort(t *testing.T) {
	container := func(name string, port int32) corev1.Container {
		return corev1.Container{Name: name, Ports: []corev1.ContainerPort{{ContainerPort: port, Protocol: corev1.ProtocolTCP}}}
	}
	sidecar := container("proxy", 81)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	sidecar.Ports = append(sidecar.Ports, corev1.ContainerPort{ContainerPort: 53, Protocol: corev1.ProtocolUDP})
	b, abbreviate := built(&model.Template{
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{container("setup", 82), sidecar},
			Containers:     []corev1.Container{{Name: "main"}, container("web", 80)},
		},
		Services: []model.Service{{Ports: []int32{53}}},
		Ingress:  []model.Ingress{{Ports: []int32{80, 81, 82}}},
	})
	var hosts []string
	for _, rule := range b.ingresses[0].Spec.Rules {
		hosts = append(hosts, abbreviate(rule.Host))
	}
	assert.Equal(t, []string{"web-80-armada-JOB-0.ml.test", "proxy-81-armada-JOB-0.ml.test", "main-82-armada-JOB-0.ml.test"}, hosts)
	assert.Equal(t, []corev1.ServicePort{{Name: "proxy-53", Port: 53, Protocol: corev1.ProtocolUDP}}, b.services[0].Spec.Ports)
}

func TestOnlyServicesWithNoNameAreNumbered(t *testing.T) {
	ports := []int32{80}
	b, abbreviate := built(&model.Template{
		Spec:     corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
		Services: []model.Service{{Name: "named", Ports: ports}, {Ports: ports}},
		Ingress:  []model.Ingress{{Ports: []int32{81}}},
	})
	var names []string
	for _, service := range b.services {
		names = append(names, abbreviate(service.Name))
	}
	assert.Equal(t, []string{"named", "armada-JOB-0-service-0", "armada-JOB-0-service-1"}, names)
}
