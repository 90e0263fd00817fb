package jobfile

import (
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

type armadaService struct {
	Type  string  `json:"type"`
	Name  string  `json:"name"`
	Ports []int32 `json:"ports"`
}

type armadaIngress struct {
	Type string `json:"type"`
	model.Ingress
}

// Armada's API takes a type as its name, in any case, or as its number. An empty type is number 0.
var (
	nodePortSpellings = []string{"nodeport", "0", ""}
	headlessSpellings = []string{"headless", "1"}
	ingressSpellings  = []string{"ingress", "0", ""}
)

func readServices(at *yamldoc.Value, written []armadaService) []model.Service {
	var services []model.Service
	for i, service := range written {
		spelling := strings.ToLower(service.Type)
		headless := slices.Contains(headlessSpellings, spelling)
		if !headless && !slices.Contains(nodePortSpellings, spelling) {
			at.Index(i).Field("type").Errorf("%q is not a service type; use NodePort or Headless", service.Type)
		}
		checkPorts(at.Index(i).Field("ports"), service.Ports)
		services = append(services, model.Service{Name: service.Name, Headless: headless, Ports: service.Ports})
	}
	return services
}

func readIngress(at *yamldoc.Value, written []armadaIngress) []model.Ingress {
	var ingresses []model.Ingress
	for i, ingress := range written {
		if !slices.Contains(ingressSpellings, strings.ToLower(ingress.Type)) {
			at.Index(i).Field("type").Errorf("%q is not an ingress type; use Ingress, or list it under services", ingress.Type)
		}
		checkPorts(at.Index(i).Field("ports"), ingress.Ports)
		ingresses = append(ingresses, ingress.Ingress)
	}
	return ingresses
}

func checkPorts(at *yamldoc.Value, ports []int32) {
	if len(ports) == 0 {
		at.Errorf("list at least one port")
	}
	for i, port := range ports {
		if port < 1 || port > 65535 {
			at.Index(i).Errorf("a port is from 1 to 65535")
		}
	}
}
