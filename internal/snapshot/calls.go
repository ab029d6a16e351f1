package snapshot

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/internal/text"
)

// Sender is a pod as the start of a connection.
type Sender struct {
	Pod `json:"pod"`
	// Workload is the name of the Deployment or other object that made it.
	Workload string `json:"workload,omitzero"`
	Node     string `json:"node,omitzero"`
	NodeIP   string `json:"nodeIP,omitzero"`
	// NamesAPIServer says that it reaches the API server by name, and not by the address of Service kubernetes.
	NamesAPIServer bool `json:"namesAPIServer,omitzero"`
	// UsesNodeDNS says that it does not ask CoreDNS.
	UsesNodeDNS bool `json:"usesNodeDNS,omitzero"`
	// EgressGateway is the static egress gateway that it leaves by, or "".
	EgressGateway string `json:"egressGateway,omitzero"`
}

// NewSender trims a pod.
func NewSender(p *corev1.Pod) Sender {
	_, asksForName := p.Annotations["kubernetes.azure.com/set-kube-service-host-fqdn"]
	sender := Sender{
		Pod:            *NewPod(p),
		Workload:       p.Name,
		Node:           p.Spec.NodeName,
		NodeIP:         p.Status.HostIP,
		NamesAPIServer: asksForName || p.Namespace == metav1.NamespaceSystem || p.Namespace == "gatekeeper-system",
		UsesNodeDNS:    p.Spec.DNSPolicy == corev1.DNSDefault || p.Spec.HostNetwork && p.Spec.DNSPolicy != corev1.DNSClusterFirstWithHostNet,
		EgressGateway:  p.Annotations["kubernetes.azure.com/static-gateway-configuration"],
	}
	for _, container := range p.Spec.Containers {
		setsHost := func(variable corev1.EnvVar) bool { return variable.Name == "KUBERNETES_SERVICE_HOST" }
		sender.NamesAPIServer = sender.NamesAPIServer || slices.ContainsFunc(container.Env, setsHost)
	}
	if owner := metav1.GetControllerOf(p); owner != nil {
		sender.Workload = owner.Name
		if hash := strings.LastIndexByte(owner.Name, '-'); owner.Kind == "ReplicaSet" && hash > 0 {
			sender.Workload = owner.Name[:hash]
		}
	}
	return sender
}

// FailedCall is a pod's failure to reach a host.
type FailedCall struct {
	Pod  Key           `json:"pod"`
	Host string        `json:"host"`
	Port int32         `json:"port"`
	Said text.Redacted `json:"said"`
	// Address is the one that the pod dialled, if it says.
	Address string `json:"address,omitzero"`
	// ByNode says that the node calls on the pod's behalf, as for an image or a volume.
	ByNode bool `json:"byNode,omitzero"`
	// IsVague says that the words do not show whether the network is at fault.
	IsVague bool `json:"isVague,omitzero"`
}

var (
	networkErrors = []string{"EOF", "i/o timeout", "connection reset", "TLS handshake", "tls: ", "x509: ", "no such host",
		"deadline exceeded", "DeadlineExceeded", "network is unreachable", "no route to host", "Action: Deny", "server misbehaving",
		"ForbiddenByFirewall", "ForbiddenByConnection", "is not allowed access", "Public network access is disabled"}
	// registryAnswers show that a pull got through.
	registryAnswers = []string{"not found", "NotFound", "unauthorized", "denied", "forbidden", "manifest unknown", "too many requests", "no match for platform"}
	dialledAddress  = regexp.MustCompile(`dial tcp (\d+\.\d+\.\d+\.\d+):\d+`)
	calledHost      = regexp.MustCompile(`(?i)(?:https?://|lookup )([a-z0-9-]+(?:\.[a-z0-9-]+)+)(?::(\d{1,5}))?`)
)

// FindFailedCall picks the host out of a message that tells of a network error. The last one named is the innermost.
func FindFailedCall(pod Key, message string) (FailedCall, bool) {
	if !text.ContainsAny(message, networkErrors...) {
		return FailedCall{}, false
	}
	for _, found := range slices.Backward(calledHost.FindAllStringSubmatch(message, -1)) {
		host, isPlain := strings.ToLower(found[1]), strings.HasPrefix(found[0], "http://")
		if slices.Contains([]string{"aka.ms", "go.microsoft.com", "169.254.169.254"}, host) { // help pages, and the node itself
			continue
		}
		port, _ := strconv.ParseUint(cmp.Or(found[2], text.If(isPlain, "80", "443")), 10, 16)
		call := FailedCall{Pod: pod, Host: host, Port: int32(port), Said: text.Redacted(text.Redact(message))}
		if dialled := dialledAddress.FindStringSubmatch(message); dialled != nil && !strings.Contains(message, "lookup ") {
			call.Address = dialled[1]
		}
		return call, true
	}
	return FailedCall{}, false
}

// IsRegistrysAnswer reports whether a message about a pull quotes the registry, which was therefore reached.
func IsRegistrysAnswer(message string) bool { return text.ContainsAny(message, registryAnswers...) }

// FailedPull is the call that a pod's node makes for an image that it cannot pull, where nothing says more.
func FailedPull(pod Key, failing *FailingContainer) FailedCall {
	registry, _, hasPath := strings.Cut(failing.Image, "/")
	if !hasPath || !strings.ContainsAny(registry, ".:") || registry == "docker.io" {
		registry = "registry-1.docker.io"
	}
	host, portText, _ := strings.Cut(strings.ToLower(registry), ":")
	port, _ := strconv.ParseUint(cmp.Or(portText, "443"), 10, 16)
	said := text.Redacted("image " + failing.Image + " cannot be pulled")
	return FailedCall{Pod: pod, Host: host, Port: int32(port), Said: said, ByNode: true, IsVague: true}
}
