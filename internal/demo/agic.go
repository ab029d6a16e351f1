package demo

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic/agic"
)

// AGIC returns AGIC's Deployment.
func (w *World) AGIC() *appsv1.Deployment {
	for _, deployment := range All[*appsv1.Deployment](w) {
		if snapshot.ControllerContainer(deployment) != nil {
			return deployment
		}
	}
	return nil
}

// AGICPod returns AGIC's pod, or nil.
func (w *World) AGICPod() *corev1.Pod {
	for _, pod := range All[*corev1.Pod](w) {
		if len(pod.OwnerReferences) > 0 && strings.HasPrefix(pod.Name, w.AGIC().Name) {
			return pod
		}
	}
	return nil
}

// Settings is the data of AGIC's ConfigMap.
func (w *World) Settings() map[string]string {
	return Get[*corev1.ConfigMap](w, w.AGIC().Namespace, w.AGIC().Name).Data
}

// InstallAGIC adds a Deployment of AGIC with its ConfigMap and service account, but no pod.
func (w *World) InstallAGIC(key snapshot.Key, settings map[string]string) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: meta(key.Namespace, key.Name), Spec: appsv1.DeploymentSpec{Replicas: new(int32(1)),
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": key.Name}},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": key.Name}},
			Spec: corev1.PodSpec{ServiceAccountName: key.Name, Containers: []corev1.Container{{Name: "ingress-azure", Image: "azure-application-gateway/kubernetes-ingress:1.9.8",
				EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: key.Name}}}}}}}}}}
	settings["USE_MANAGED_IDENTITY_FOR_POD"], settings["AZURE_CLIENT_ID"], settings["INGRESS_CLASS_RESOURCE_ENABLED"] = "true", agicClientID, "true"
	w.Add(deployment, &corev1.ConfigMap{ObjectMeta: meta(key.Namespace, key.Name), Data: settings}, &corev1.ServiceAccount{ObjectMeta: meta(key.Namespace, key.Name)})
	return deployment
}

// RemoveAGIC takes AGIC out of the cluster, and leaves its gateway.
func (w *World) RemoveAGIC() {
	w.Remove(w.AGICPod())
	w.Remove(w.AGIC())
	w.Cluster.Addons.AGIC = arm.AGICAddon{}
}

// UseHelm replaces the add-on with a Helm install that signs in by workload identity.
func (w *World) UseHelm() {
	w.RemoveAGIC()
	deployment := w.InstallAGIC(snapshot.Key{Namespace: "agic", Name: "ingress-azure"}, map[string]string{"APPGW_RESOURCE_ID": string(AppGatewayID)})
	deployment.Annotations["meta.helm.sh/release-name"], deployment.Spec.Template.Labels[agic.WorkloadIdentityLabel] = "ingress-azure", "true"
	identity := Group.Provider("Microsoft.ManagedIdentity/userAssignedIdentities/id-agic")
	w.Put(identity, arm.Identity{Resource: named(identity), Principal: arm.Principal{PrincipalID: AGICIdentity, ClientID: agicClientID}})
	w.Federate("system:serviceaccount:agic:ingress-azure")
	w.StartAGIC()
	w.Age()
}

// Federate sets the subject that a Helm install's identity trusts.
func (w *World) Federate(subject string) {
	id := Group.Provider("Microsoft.ManagedIdentity/userAssignedIdentities/id-agic/federatedIdentityCredentials/agic")
	w.Put(id, arm.Federation{Resource: named(id), Trust: arm.Trust{Issuer: w.Cluster.OIDC.Issuer, Subject: subject, Audiences: []string{"api://AzureADTokenExchange"}}})
}

func (w *World) newAGICPod() *corev1.Pod {
	if old := w.AGICPod(); old != nil {
		w.Remove(old)
	}
	deployment := w.AGIC()
	pod := &corev1.Pod{ObjectMeta: meta(deployment.Namespace, fmt.Sprintf("%s-7d9f-%05x", deployment.Name, w.next())),
		Spec: deployment.Spec.Template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.Labels, pod.CreationTimestamp, w.Log = deployment.Spec.Template.Labels, metav1.Now(), nil
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: deployment.Name + "-7d9f", Controller: new(true)}}
	w.Add(pod)
	return pod
}

// Age makes AGIC's pod an hour old.
func (w *World) Age() {
	pod := w.AGICPod()
	pod.CreationTimestamp = Ago(time.Hour)
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Running != nil {
			status.State.Running.StartedAt = Ago(time.Hour)
		}
	}
}

// StartAGIC schedules a new pod, which creates the gateway if it has to, and then writes it.
func (w *World) StartAGIC() {
	pod := w.newAGICPod()
	for _, node := range All[*corev1.Node](w) {
		if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key })
		}) {
			pod.Spec.NodeName = node.Name
		}
	}
	if pod.Spec.NodeName == "" {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/1 nodes are available: 1 node(s) had untolerated taint(s)."}}
		return
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "ingress-azure",
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}}
	ready := func() {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		w.Sync()
	}
	creation := &arm.Deployment{Resource: named(agic.DeploymentOf(AppGatewayID)), DeploymentProperties: arm.DeploymentProperties{State: "Running", Timestamp: time.Now()}}
	switch {
	case w.AppGateway != nil:
		ready()
	case w.allows(AGICIdentity, rbac.JoinSubnet, w.Subnet("gateway").ID):
		w.Put(creation.ID, creation)
		w.after(3, func() {
			creation.State, w.AppGateway = arm.Succeeded, w.newGateway()
			ready()
		})
	default:
		creation.State, creation.Error = arm.Failed, w.joinRefusal()
		w.Put(creation.ID, creation)
		w.Crash("Error", fmt.Sprintf("Failed in deploying Application Gateway: Code=%q Message=%q", creation.Error.Code, creation.Error.Message))
	}
}

// Crash puts AGIC's pod in a crash loop.
func (w *World) Crash(reason, lastWords string) {
	pod := w.AGICPod()
	pod.Status.Conditions, w.Log = nil, []string{"F0104 09:12:44.101 1 main.go:168] " + lastWords}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "ingress-azure", RestartCount: 41,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: 255, FinishedAt: Ago(time.Minute)}}}}
}

func (w *World) joinRefusal() arm.Problem {
	return arm.Problem{Code: "ApplicationGatewayInsufficientPermissionOnSubnet",
		Message: "Client with object id " + AGICIdentity + " does not have permission on subnet gateway to perform action " + rbac.JoinSubnet}
}

// Refuse logs that Azure refused AGIC's write.
func (w *World) Refuse(problem arm.Problem) {
	w.Log = append(w.Log, fmt.Sprintf("E0104 09:12:44.101 1 worker.go:72] Error processing event. Code=%q Message=%q", problem.Code, problem.Message))
}

// Sync has AGIC write the gateway, if it may.
func (w *World) Sync() {
	switch {
	case w.AppGateway.Stopped():
	case !w.allows(AGICIdentity, rbac.JoinSubnet, w.AppGateway.Subnet()):
		w.Refuse(w.joinRefusal())
	default:
		w.SetRouting(w.wanted())
		w.Log = append(w.Log, "I0104 09:12:45.310 1 mutate_app_gateway.go:174] "+snapshot.LogApplied)
	}
}

func (w *World) wanted() agic.Config {
	s := &snapshot.Snapshot{}
	s.Services, s.Endpoints = byNamespace(w, snapshot.NewService), byNamespace(w, snapshot.NewEndpoints)
	for _, service := range All[*corev1.Service](w) {
		if inNamespace := s.Endpoints.Get(service.Namespace).Value; inNamespace != nil && inNamespace[service.Name] == nil {
			inNamespace[service.Name] = &snapshot.Endpoints{}
		}
	}
	for _, secret := range All[*corev1.Secret](w) {
		s.Secrets.Put(keyOf(secret).String(), snapshot.Found(snapshot.NewCertificate(secret)))
	}
	for _, object := range w.sorted(kube.ProhibitedTargets.Name) {
		var target snapshot.Target
		if json.Unmarshal(encode(object), &target) == nil {
			s.Targets.Value = append(s.Targets.Value, target)
		}
	}
	for _, ingress := range All[*networkingv1.Ingress](w) {
		for _, tls := range ingress.Spec.TLS {
			if key := ingress.Namespace + "/" + tls.SecretName; !s.Secrets.Get(key).OK() {
				s.Secrets.Put(key, snapshot.Missing[*snapshot.Certificate]())
			}
		}
	}
	settings := agic.ParseSettings(w.Settings(), NodeGroup)
	var claimed []*snapshot.Ingress
	for _, object := range All[*networkingv1.Ingress](w) {
		if ingress := snapshot.NewIngress(object); settings.Claims(ingress, s.IngressClasses) {
			claimed = append(claimed, ingress)
		}
	}
	return agic.WantAfterRestart(settings, &s.Kube, claimed, w.AppGateway)
}

func byNamespace[P Object, V any](w *World, trim func(P) V) snapshot.Table[map[string]V] {
	var table snapshot.Table[map[string]V]
	for _, object := range All[P](w) {
		if !table.Get(object.GetNamespace()).OK() {
			table.Put(object.GetNamespace(), snapshot.Found(map[string]V{}))
		}
		table.Get(object.GetNamespace()).Value[object.GetName()] = trim(object)
	}
	return table
}
