package snapshot

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/text"
)

// Node is a node.
type Node struct {
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels,omitzero"`
	Taints   []corev1.Taint    `json:"taints,omitzero"`
	Group    arm.ID            `json:"group,omitzero"` // the resource group of its machine
	Address  string            `json:"address,omitzero"`
	PodCIDR  string            `json:"podCIDR,omitzero"`
	Ready    bool              `json:"ready,omitzero"`
	Cordoned bool              `json:"cordoned,omitzero"`
	Created  time.Time         `json:"created,omitzero"`
}

// NewNode trims a node.
func NewNode(n *corev1.Node) Node {
	node := Node{Name: n.Name, Labels: n.Labels, Taints: n.Spec.Taints, PodCIDR: n.Spec.PodCIDR,
		Cordoned: n.Spec.Unschedulable, Created: n.CreationTimestamp.UTC()}
	if id, ok := strings.CutPrefix(n.Spec.ProviderID, "azure://"); ok && arm.ID(id).Group() != "" {
		node.Group = arm.ID(id).GroupID()
	}
	internal, _ := lists.First(n.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	node.Address = internal.Address
	node.Ready = slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return node
}

// Pool is the name of the node's pool.
func (n Node) Pool() string {
	return cmp.Or(n.Labels["kubernetes.azure.com/agentpool"], n.Labels["agentpool"], n.Labels["karpenter.sh/nodepool"], n.Name)
}

// Hosted reports whether AKS runs the node outside the owner's subscription.
func (n Node) Hosted() bool {
	return n.Pool() == "hostedpool" || slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool { return t.Key == "kubernetes.azure.com/hostedvm" })
}

// Controller is a Deployment of AGIC.
type Controller struct {
	Meta
	Replicas       int32               `json:"replicas"`
	Container      string              `json:"container"`
	Image          string              `json:"image"`
	MemoryLimit    string              `json:"memoryLimit,omitzero"`
	ServiceAccount string              `json:"serviceAccount"`
	PodLabels      map[string]string   `json:"podLabels,omitzero"`
	Tolerations    []corev1.Toleration `json:"tolerations,omitzero"`
	// Blocked is why the Deployment cannot create a pod, such as a quota.
	Blocked string `json:"blocked,omitzero"`

	Env Read[map[string]string] `json:"env,omitzero"` // only the variables that IsSetting allows
	// AccountClientID is the identity that the service account's annotation names.
	AccountClientID Read[string]          `json:"accountClientID,omitzero"`
	Pods            Read[[]ControllerPod] `json:"pods,omitzero"`
	Log             Read[[]string]        `json:"log,omitzero"`
	Events          Read[[]Event]         `json:"events,omitzero"`
}

// ControllerMarks are the strings of which every Deployment of AGIC holds one.
var ControllerMarks = []string{"application-gateway/kubernetes-ingress", "ingress-azure", "ingress-appgw-container"}

// ControllerContainer returns AGIC's container in a Deployment, or nil. The names also find a mirrored image.
func ControllerContainer(d *appsv1.Deployment) *corev1.Container {
	for i, container := range d.Spec.Template.Spec.Containers {
		if strings.Contains(container.Image, ControllerMarks[0]) || slices.Contains(ControllerMarks, container.Name) {
			return &d.Spec.Template.Spec.Containers[i]
		}
	}
	return nil
}

// NewController trims a Deployment of AGIC.
func NewController(d *appsv1.Deployment, container *corev1.Container) *Controller {
	template := d.Spec.Template
	controller := &Controller{Meta: NewMeta(&d.ObjectMeta), Replicas: ptr.Deref(d.Spec.Replicas, 1), Container: container.Name,
		Image: container.Image, ServiceAccount: cmp.Or(template.Spec.ServiceAccountName, "default"), PodLabels: template.Labels,
		Tolerations: template.Spec.Tolerations}
	controller.MemoryLimit, controller.Blocked = memoryLimit(container), NewDeployment(d).Blocked
	return controller
}

var settings = []string{
	"APPGW_RESOURCE_ID", "APPGW_SUBSCRIPTION_ID", "APPGW_RESOURCE_GROUP", "APPGW_NAME", "APPGW_ENABLE_DEPLOY", "APPGW_SUBNET_ID",
	"APPGW_SUBNET_PREFIX", "APPGW_SUBNET_NAME", "APPGW_CONFIG_NAME_PREFIX", "APPGW_ENABLE_SHARED_APPGW",
	"APPGW_ENABLE_ISTIO_INTEGRATION", "MULTI_CLUSTER_MODE", "KUBERNETES_WATCHNAMESPACE", "USE_PRIVATE_IP", "INGRESS_CLASS",
	"INGRESS_CLASS_RESOURCE_CONTROLLER", "INGRESS_CLASS_RESOURCE_ENABLED", "INGRESS_CLASS_RESOURCE_NAME",
	"INGRESS_CLASS_RESOURCE_DEFAULT", "AZURE_CLIENT_ID", "USE_MANAGED_IDENTITY_FOR_POD", "AZURE_AUTH_LOCATION",
}

// IsSetting reports whether an environment variable is one of AGIC's settings, none of which is secret.
func IsSetting(name string) bool { return slices.Contains(settings, name) }

// ControllerPod is a pod of AGIC.
type ControllerPod struct {
	Name     string          `json:"name"`
	UID      types.UID       `json:"uid"`
	Created  time.Time       `json:"created"`
	Node     string          `json:"node,omitzero"`
	Phase    corev1.PodPhase `json:"phase,omitzero"`
	Ready    bool            `json:"ready,omitzero"`
	Restarts int32           `json:"restarts,omitzero"`
	// Running is when the container started, and zero if it is not running.
	Running time.Time `json:"running,omitzero"`
	// Reason and Message say why the pod is not scheduled or the container is not running.
	Reason  string `json:"reason,omitzero"`
	Message string `json:"message,omitzero"`
	Exit    Exit   `json:"exit,omitzero"`

	Tolerations  []corev1.Toleration `json:"tolerations,omitzero"`
	NodeSelector map[string]string   `json:"nodeSelector,omitzero"`
	Affinity     *corev1.Affinity    `json:"affinity,omitzero"`
}

// Exit is how a container last ended.
type Exit struct {
	Reason string    `json:"reason,omitzero"`
	Code   int32     `json:"code,omitzero"`
	Time   time.Time `json:"time,omitzero"`
}

// NewControllerPod trims a pod of AGIC.
func NewControllerPod(p *corev1.Pod, container string) ControllerPod {
	pod := ControllerPod{Name: p.Name, UID: p.UID, Created: p.CreationTimestamp.UTC(), Node: p.Spec.NodeName, Phase: p.Status.Phase,
		Ready: condition(p, corev1.PodReady).Status == corev1.ConditionTrue, Reason: p.Status.Reason, Message: text.Redact(p.Status.Message),
		Tolerations: p.Spec.Tolerations, NodeSelector: p.Spec.NodeSelector, Affinity: p.Spec.Affinity}
	if scheduled := condition(p, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		pod.Reason, pod.Message = scheduled.Reason, scheduled.Message
	}
	for _, status := range p.Status.ContainerStatuses {
		if status.Name != container {
			continue
		}
		pod.Restarts = status.RestartCount
		if running := status.State.Running; running != nil {
			pod.Running = running.StartedAt.UTC()
		}
		if waiting := status.State.Waiting; waiting != nil {
			pod.Reason, pod.Message = waiting.Reason, text.Redact(waiting.Message)
		}
		pod.Exit = lastExit(status)
	}
	return pod
}

// Pod returns the pod that speaks for the Deployment: a ready one, or else the newest that has not ended.
func (c *Controller) Pod() (ControllerPod, bool) {
	if c == nil || len(c.Pods.Value) == 0 {
		return ControllerPod{}, false
	}
	rank := func(p ControllerPod) int {
		switch {
		case p.Ready:
			return 2
		case p.Phase == corev1.PodFailed || p.Phase == corev1.PodSucceeded:
			return 0
		}
		return 1
	}
	return slices.MaxFunc(c.Pods.Value, func(a, b ControllerPod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Created.Compare(b.Created))
	}), true
}

var logHeader = regexp.MustCompile(`^(?:[IWEF]\d{4} |panic: )`)

// LogApplied is what AGIC logs when Azure has taken its write.
const LogApplied = "Applied generated Application Gateway configuration"

// Succeeded reports whether a line of AGIC's log ends a round with no error. After a bad Ingress is reverted there is
// nothing to write, and at the default verbosity only the last of these shows it.
func Succeeded(line string) bool {
	return strings.Contains(line, LogApplied) || strings.Contains(line, "Config has NOT changed") || strings.Contains(line, "Completed last event loop run")
}

// NewLog keeps AGIC's errors, outcomes and last lines. It drops the dumps between them, which can hold certificates.
func NewLog(raw []byte) []string {
	const lastLines, mostLines, longestLine = 30, 120, 4000
	var kept []string
	for _, line := range slices.Backward(bytes.Split(raw, []byte("\n"))) {
		if len(kept) == mostLines {
			break
		}
		if logHeader.Match(line) && (len(kept) < lastLines || line[0] != 'I' || Succeeded(string(line))) {
			kept = append(kept, text.Redact(text.Line(string(line[:min(len(line), longestLine)]))))
		}
	}
	slices.Reverse(kept)
	return kept
}
