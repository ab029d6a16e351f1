package cluster

import (
	"regexp"
	"time"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

var withServicePrincipal = checks.TheCluster.Where(func(_ *checks.Pass, c *arm.Cluster) bool { return c.ServicePrincipal() != "" })

// Entra ID's codes for a secret that is wrong or expired, and for an application that is gone or disabled.
var refusedSecret = regexp.MustCompile(`AADSTS(?:7000215|7000222|700016|7000112)\b[^."\\]*`)

// CredentialInvalid checks that the cluster's service principal can sign in.
var CredentialInvalid = checks.New(checks.Doc{
	ID: "cluster-credential-invalid", Hop: checks.Cluster, Title: "The cluster's service principal can sign in",
	Reads: "On a cluster with a service principal, its provisioning error and the last event of each LoadBalancer Service.",
	Means: "Entra ID refuses the service principal's secret, so no load balancer, route or node can be written. The secret's expiry date cannot be read.",
	Fix:   "Advice, with the command.",
}, checks.ForEach(traffic.AtCluster, withServicePrincipal, func(p *checks.Pass, cluster *arm.Cluster) {
	application := cluster.ServicePrincipal()
	evidence := []string{text.Quoted("the cluster's last operation", refusedSecret.FindString(cluster.Status.Error.Innermost().Message))}
	for _, service := range checks.BalancedServices(p) {
		events, _ := checks.Have(p, p.Events.Get(service.Namespace))
		event := snapshot.LastEvent(events, service.Name, "SyncLoadBalancerFailed", "EnsuredLoadBalancer")
		if p.Recent(event.Time, time.Hour) {
			evidence = append(evidence, text.Quoted("Service "+service.Key.String(), refusedSecret.FindString(string(event.Message))))
		}
	}
	if evidence = lists.Distinct(evidence); len(evidence) == 0 {
		p.CannotTell("only Microsoft Graph knows when the secret of application " + application + " expires")
		return
	}
	p.Report(checks.Finding{
		Subject:  checks.OnAzure(cluster.ID),
		Severity: checks.Error,
		Summary:  "Entra ID refuses the secret of the cluster's service principal, " + application,
		Evidence: text.Capped(evidence),
		Advice:   "Make a new secret for the application and give it to the cluster, which reimages every node. A managed identity would not expire.",
		Snippet:  fixes.AzAKS(cluster, "update-credentials", "--reset-service-principal", "--service-principal", application, "--client-secret", "NEW-SECRET"),
		Causes:   []checks.Effect{checks.BalancerBroken, checks.ClusterFails, checks.RoutesDenied},
	})
}))
