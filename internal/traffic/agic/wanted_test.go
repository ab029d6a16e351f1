package agic_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic/agic"
)

// dev is a namespace with a Service of each kind that AGIC treats differently.
func dev() *snapshot.Kube {
	services, endpoints, pods := map[string]*snapshot.Service{}, map[string]*snapshot.Endpoints{}, map[string][]*snapshot.Pod{}
	add := func(name string, port int32, target intstr.IntOrString, subsets ...snapshot.Subset) {
		services[name] = snapshot.NewService(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: name}, Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": name},
			Ports:    []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: target}}}})
		endpoints[name], pods[name] = &snapshot.Endpoints{Subsets: subsets}, nil
	}
	on := func(port int32) map[string]int32 { return map[string]int32{"http": port} }
	add("app", 80, intstr.FromInt32(8080),
		snapshot.Subset{Ready: []string{"10.0.0.2"}, NotReady: []string{"10.0.0.1"}, Ports: on(8080)},
		snapshot.Subset{Ready: []string{"10.0.0.9"}, Ports: on(8080)})
	add("named", 80, intstr.FromString("web"), snapshot.Subset{Ready: []string{"10.0.0.3"}, Ports: on(3000)})
	add("tls", 443, intstr.FromInt32(8080), snapshot.Subset{Ready: []string{"10.0.0.4"}, Ports: on(8080)})
	add("idle", 80, intstr.FromInt32(8080))
	endpoints["gone"] = &snapshot.Endpoints{}
	pods["named"] = []*snapshot.Pod{{Ports: []snapshot.PodPort{{Name: "web", Port: 3000, Probe: &snapshot.PodProbe{Path: "/ready", Port: 3000}}}}}

	kube := &snapshot.Kube{}
	kube.Services.Put("dev", snapshot.Found(services))
	kube.Endpoints.Put("dev", snapshot.Found(endpoints))
	kube.Pods.Put("dev", snapshot.Found(pods))
	kube.Secrets.Put("dev/good", snapshot.Found(&snapshot.Certificate{Type: corev1.SecretTypeTLS}))
	kube.Secrets.Put("dev/gone", snapshot.Missing[*snapshot.Certificate]())
	return kube
}

func describe(config agic.Config) string {
	var lines []string
	scheme := map[bool]string{false: "http", true: "https"}
	for _, l := range config.Listeners {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(l.URL(""), " priority ", l.Priority, " ", l.Certificate)))
		for _, r := range l.Routes {
			line := "  " + cmp.Or(r.Path, "*") + " " + r.Pool + r.Redirect
			if b := r.Backend; b != nil && r.Redirect == "" {
				line += fmt.Sprintf(" %v %s %s, probe %s %s://%s%s",
					b.Addresses, r.Settings, scheme[b.HTTPS], b.Probe.Name, scheme[b.Probe.HTTPS], b.Probe.Host, b.Probe.Path)
			}
			lines = append(lines, line)
		}
	}
	for _, drop := range config.Dropped {
		lines = append(lines, "dropped "+drop.Ingress.Key.String())
	}
	return strings.Join(lines, "\n")
}

func TestWhatAGICWrites(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/wanted.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(archive.Files, 2) {
		var ingresses []*snapshot.Ingress
		for document := range strings.SplitSeq(string(pair[0].Data), "---\n") {
			var ingress networkingv1.Ingress
			if err := yaml.UnmarshalStrict([]byte(document), &ingress); err != nil {
				t.Fatal(err)
			}
			ingress.Namespace = "dev"
			ingresses = append(ingresses, snapshot.NewIngress(&ingress))
		}
		got, want := describe(agic.Want(agic.AddonDefaults, dev(), ingresses, nil)), strings.TrimSpace(string(pair[1].Data))
		if got != want {
			t.Errorf("%s gives:\n%s\nwant:\n%s", pair[0].Name, got, want)
		}
	}
}
