package snapshot

import (
	"path"
	"slices"
	"strings"
	"time"

	"aksdoctor/internal/text"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Key names a Kubernetes object.
type Key struct {
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name"`
}

func (k Key) String() string { return path.Join(k.Namespace, k.Name) }

// Compare orders keys as AGIC orders Ingresses.
func (k Key) Compare(other Key) int {
	return strings.Compare(k.Namespace+"/"+k.Name, other.Namespace+"/"+other.Name)
}

// Meta is the part of an object's metadata that checks read.
type Meta struct {
	Key
	UID         types.UID         `json:"uid,omitzero"`
	Labels      map[string]string `json:"labels,omitzero"`
	Annotations map[string]string `json:"annotations,omitzero"`
	Created     time.Time         `json:"created,omitzero"`
	// Changed is the last write to anything but the status.
	Changed time.Time `json:"changed,omitzero"`
}

// IgnoreAnnotation lists, on an object, the checks whose findings about it are ignored.
const IgnoreAnnotation = "aksdoctor/ignore"

// Other annotations can hold whole manifests or credentials, so only these are kept.
var keptAnnotations = []string{
	"service.beta.kubernetes.io/", "kubernetes.io/ingress.class", "ingressclass.kubernetes.io/", "kubernetes.azure.com/tls-cert",
	"cert-manager.io/", "meta.helm.sh/", "argocd.argoproj.io/tracking-id", "azure.workload.identity/client-id",
	"nginx.ingress.kubernetes.io/use-regex", "nginx.ingress.kubernetes.io/canary-weight", "aksdoctor/",
}

func keepAnnotation(key string) bool {
	prefix, _, _ := strings.Cut(strings.ToLower(key), "/")
	// Misspelt prefixes of AGIC's annotations are kept too, so that they can be pointed out.
	return strings.HasPrefix(prefix, "ap") && strings.Contains(prefix, "ingres") || strings.HasPrefix(prefix, "appgw") ||
		key == "nginx.ingress.kubernetes.io/canary" ||
		slices.ContainsFunc(keptAnnotations, func(kept string) bool { return strings.HasPrefix(key, kept) })
}

// NewMeta trims an object's metadata.
func NewMeta(m *metav1.ObjectMeta) Meta {
	meta := Meta{Key: Key{m.Namespace, m.Name}, UID: m.UID, Labels: m.Labels, Created: m.CreationTimestamp.UTC()}
	meta.Changed = meta.Created
	for _, entry := range m.ManagedFields {
		if entry.Time != nil && entry.Subresource == "" {
			meta.Changed = Latest(meta.Changed, entry.Time.UTC())
		}
	}
	for key, value := range m.Annotations {
		if keepAnnotation(key) {
			if meta.Annotations == nil {
				meta.Annotations = map[string]string{}
			}
			meta.Annotations[key] = text.Redact(value)
		}
	}
	return meta
}

// Latest returns the last of the times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Reconciler names the tool that will put the object back as its source has it, or is "".
func (m Meta) Reconciler() string {
	switch {
	case m.Annotations["argocd.argoproj.io/tracking-id"] != "" || m.Labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD"
	case m.Labels["kustomize.toolkit.fluxcd.io/name"] != "" || m.Labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case m.Annotations["meta.helm.sh/release-name"] != "" || m.Labels["heritage"] == "Helm":
		return "Helm"
	}
	return ""
}
