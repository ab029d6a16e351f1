package all_test

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic/agic"
)

const (
	podFailing  = "agic-pod-failing"
	syncFailing = "agic-sync-failing"
	overwritten = "gateway-config-overwritten"
	unhealthy   = "gateway-backend-unhealthy"
)

var gatewayIdentity = demo.Group.Provider("Microsoft.ManagedIdentity/userAssignedIdentities/id-gateway")

func noJoin(w world) { w.Revoke(demo.AGICIdentity, w.Subnet("gateway").ID) }

func giveIdentity(w world) {
	w.AppGateway.Identity.UserAssigned = map[arm.ID]arm.Principal{gatewayIdentity: {PrincipalID: "gateway-principal"}}
}

func taintAll(w world) {
	w.RemovePool("apps")
	w.RemovePool("system")
	w.AddPool("system", "System", demo.CriticalOnly)
}

func restarted(w world) {
	w.StartAGIC()
	w.Age()
}

func tolerating(w world) {
	w.AGIC().Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: demo.CriticalOnly.Key, Operator: corev1.TolerationOpExists}}
	restarted(w)
}

func shared(w world) {
	w.UseHelm()
	w.Settings()["APPGW_ENABLE_SHARED_APPGW"] = "true"
}

func prohibit(name, host string) func(world) {
	return func(w world) {
		w.Add(&demo.Custom{Kind: kube.ProhibitedTargets.Name, ObjectMeta: metav1.ObjectMeta{Namespace: "agic", Name: name}, Spec: fmt.Appendf(nil, `{"hostname":%q}`, host)})
	}
}

func secondAGIC(replicas int32) func(world) {
	return func(w world) {
		second := w.InstallAGIC(snapshot.Key{Namespace: "second", Name: "other-agic"}, map[string]string{"APPGW_RESOURCE_ID": string(demo.AppGatewayID), "INGRESS_CLASS": "other"})
		second.Spec.Replicas, second.CreationTimestamp = &replicas, metav1.Now()
	}
}

func pastKill(w world) {
	status := &w.AGICPod().Status.ContainerStatuses[0]
	status.RestartCount, status.LastTerminationState.Terminated = 1, &corev1.ContainerStateTerminated{Reason: "OOMKilled", FinishedAt: demo.Ago(72 * time.Hour)}
}

var agicFixtures = []fixture{
	{check: "agic-role-missing", name: "no subnet join", both: noJoin, fault: world.Sync, symptoms: list(syncFailing), fix: fixes.Safe,
		mentions: list(demo.AGICIdentity, "subnets/gateway", "az role assignment create", "azurerm_role_assignment"),
		lookAlike: func(w world) { // inherited, and an old refusal before a later success
			w.Sync()
			w.Grant(demo.AGICIdentity, rbac.Contributor, demo.NetworkGroup)
			w.Sync()
		}},
	{check: "agic-role-missing", name: "gateway never created", both: func(w world) { w.AppGateway = nil },
		fault: func(w world) { noJoin(w); restarted(w) }, symptoms: list("gateway-missing", podFailing), fix: fixes.Safe, mentions: list("billed"),
		lookAlike: func(w world) { w.Pace = time.Minute; w.StartAGIC() }},
	{check: "agic-role-missing", name: "no right on the gateway", both: func(w world) { w.Revoke(demo.AGICIdentity, demo.NodeGroup) },
		fault: func(w world) { w.Crash("Error", `Code="ErrorApplicationGatewayForbidden" Message="403"`) }, symptoms: list(podFailing), fix: fixes.Safe,
		mentions: list(agic.ReadGateway),
		lookAlike: func(w world) {
			w.Grant(demo.AGICIdentity, rbac.NetworkContributor, demo.Subscription)
			w.AGICPod().Status.ContainerStatuses[0].RestartCount = 9
		}},
	{check: "agic-role-missing", name: "the gateway's identity", both: giveIdentity, fault: refused("LinkedAuthorizationFailed", nothing),
		symptoms: list(syncFailing), fix: fixes.Safe, mentions: list("id-gateway", "Managed Identity Operator"),
		lookAlike: func(w world) { w.Grant(demo.AGICIdentity, rbac.Contributor, demo.Group) }},
	{check: "agic-role-missing", name: "deny assignment", mentions: list("lockdown"),
		both: func(w world) {
			w.Denies = []arm.DenyAssignment{{Denial: arm.Denial{Title: "lockdown", Scope: demo.NetworkGroup, Permissions: []arm.Permission{{Actions: list("*/action")}},
				Principals: []arm.Member{{ID: "00000000-0000-0000-0000-000000000000"}}, Excluded: []arm.Member{{ID: demo.ClusterIdentity}}}}}
		},
		fault: nothing, lookAlike: func(w world) { w.Denies[0].Excluded = append(w.Denies[0].Excluded, arm.Member{ID: demo.AGICIdentity}) }},

	{check: "agic-pod-unschedulable", name: "Helm", both: func(w world) { w.UseHelm(); taintAll(w) }, fault: restarted, lookAlike: tolerating,
		fix: fixes.Safe, mentions: list("pool system has taint CriticalAddonsOnly=true:NoSchedule", "tolerations")},
	{check: "agic-pod-unschedulable", name: "add-on", both: taintAll, fault: restarted, fix: fixes.Disruptive, mentions: list("az aks nodepool add"),
		lookAlike: func(w world) { // the autoscaler is at work
			w.Cluster.Pools = append(w.Cluster.Pools, arm.Pool{Name: "apps", AutoScaling: true, MaxCount: 3, Subnet: w.Subnet("nodes").ID})
			w.StartAGIC()
			w.Overwrite()
		}},
	{check: "agic-pod-unschedulable", name: "node selector", both: world.UseHelm, lookAlike: nothing, mentions: list("agentpool=ingress"),
		fault: func(w world) {
			pod := w.AGICPod()
			pod.Spec.NodeName, pod.Spec.NodeSelector = "", map[string]string{"agentpool": "ingress"}
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
		}},
	{check: "agic-pod-unschedulable", name: "kept off the system pool", severity: checks.Info, mentions: list("user pool"),
		both: func(w world) { taintAll(w); w.AddPool("apps", "User") }, fault: restarted, lookAlike: tolerating},

	{check: podFailing, name: "out of memory", mentions: list("600Mi"), lookAlike: pastKill, fault: func(w world) {
		w.AGIC().Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("600Mi")}
		w.Crash("OOMKilled", "")
	}},
	{check: podFailing, name: "scaled to zero", both: world.UseHelm, lookAlike: nothing, fix: fixes.Disruptive,
		fault: func(w world) { w.AGIC().Spec.Replicas = new(int32(0)); w.Remove(w.AGICPod()) }},
	{check: podFailing, name: "bad setting", lookAlike: world.StartAGIC, mentions: list("watchNamespace"), symptoms: list(overwritten),
		fault: func(w world) { w.Overwrite(); w.Crash("Error", `Code="ErrorNoSuchNamespace" Message="gone"`) }},
	{check: podFailing, name: "image pull", lookAlike: nothing, mentions: list("kubernetes-ingress:1.9.8"), fault: func(w world) {
		w.Crash("", "")
		w.AGICPod().Status.ContainerStatuses[0].State.Waiting.Reason = "ImagePullBackOff"
	}},
	{check: podFailing, name: "add-on absent", mentions: list("Never disable"), both: func(w world) { w.Remove(w.AGICPod()); w.Remove(w.AGIC()) },
		fault: nothing, lookAlike: func(w world) { w.Cluster.State = arm.Updating }},

	{check: "agic-identity-broken", name: "wrong subject", mentions: list("system:serviceaccount:agic:ingress-azure"), symptoms: list(podFailing),
		fault: func(w world) {
			w.UseHelm()
			w.Federate("system:serviceaccount:default:ingress-azure")
			w.Crash("Error", "Error getting Azure token: AADSTS70021")
		},
		lookAlike: nothing}, // the add-on has no workload identity label
	{check: "agic-identity-broken", name: "label", both: world.UseHelm, lookAlike: nothing, mentions: list(agic.WorkloadIdentityLabel), symptoms: list(podFailing),
		fault: func(w world) {
			w.AGIC().Spec.Template.Labels[agic.WorkloadIdentityLabel] = "yes"
			w.Crash("Error", "Error getting Azure token")
		}},

	{check: syncFailing, name: "the role has come since", fault: refused("ApplicationGatewayInsufficientPermissionOnSubnet", nothing), fix: fixes.Safe,
		lookAlike: refused("AnotherOperationInProgress", nothing)},
	{check: syncFailing, name: "WAF configuration beside a policy", fault: refused("ApplicationGatewayWafConfigurationCannotBeChangedWithWafPolicy", nothing),
		mentions: list("old WAF configuration"), lookAlike: func(w world) {
			w.Log = append(w.Log, "E0104 09:00:00.0 1 reflector.go:1] Failed to watch *v1beta1.AzureApplicationGatewayRewrite")
		}},

	{check: syncFailing, name: "deny assignment", fault: refused("DenyAssignmentAuthorizationFailed", nothing), mentions: list("no role beats it"), lookAlike: nothing},
	{check: syncFailing, name: "until the Ingress is reverted", both: refused("ApplicationGatewayPathRuleInvalidCharacter", nothing), fault: nothing,
		lookAlike: func(w world) {
			w.Log = append(w.Log, "I0104 09:13:00.0 1 controller.go:167] Completed last event loop run in: 80ms")
		}},

	{check: "agic-conflict", name: "two controllers", fault: secondAGIC(1), mentions: list("second/other-agic"), lookAlike: func(w world) {
		w.AppGateway.Tags.AGICCluster = arm.ID(strings.ToLower(string(w.Cluster.ID)))
	}},
	{check: "agic-conflict", name: "two clusters", mentions: list("aks-green"), symptoms: list(overwritten),
		fault: func(w world) { w.Overwrite(); otherCluster(w, true) }, lookAlike: func(w world) { otherCluster(w, false) }},
	{check: "agic-conflict", name: "not one that is retired", fault: secondAGIC(1), lookAlike: secondAGIC(0)},
	{check: "agic-role-missing", name: "a gateway that only Helm's settings name", both: world.UseHelm, lookAlike: nothing,
		fault:    func(w world) { w.Revoke(demo.AGICIdentity, demo.NodeGroup) },
		mentions: list("Only Deployment agic/ingress-azure asks", "--only agic-role-missing"), fix: fixes.Disruptive},
	{check: "agic-role-missing", name: "the subnet of a gateway that Helm's identity may write", both: world.UseHelm, lookAlike: nothing,
		fault: noJoin, fix: fixes.Safe},

	{check: "agic-target-prohibited", name: "prohibit all", both: shared, fault: synced(prohibit("prohibit-all-targets", "")),
		mentions: list("prohibit-all-targets", "blog.example.com"), lookAlike: prohibit("legacy", "legacy.example.com")},
	{check: "agic-target-prohibited", name: "no target", both: shared, fault: nothing, severity: checks.Warning, lookAlike: prohibit("legacy", "legacy.example.com")},
}
