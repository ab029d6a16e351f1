package appgw

import (
	"fmt"
	"strings"
	"time"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// Missing checks that the gateway exists.
var Missing = checks.New(checks.Doc{
	ID: "gateway-missing", Hop: checks.AppGateway, Title: "The gateway exists",
	Reads: "The gateway, and the ARM deployment with which AGIC creates it.",
	Means: "The gateway is not there. AGIC's pod creates it, not AKS, and only when the pod starts. It is info while the gateway is being created.",
	Fix:   "By cause; otherwise restarts AGIC, which creates the gateway.",
}, checks.ForEach(traffic.AtFrontend, Instances, func(p *checks.Pass, instance *agic.Instance) {
	if p.Unknown(instance.AppGateway.Why()) || instance.AppGateway.OK() {
		return
	}
	name := instance.AppGatewayID.Name()
	f := checks.Finding{Subject: checks.OnAzure(instance.AppGatewayID), Door: instance.Door, Severity: checks.Error, Hosts: instance.Hosts(), Summary: "Gateway " + name + " does not exist",
		Evidence: []string{"Azure answers 404 for " + string(instance.AppGatewayID)}, Causes: []checks.Effect{CannotStart(instance), RefusesAll(instance)}}
	if !instance.Creates {
		f.Advice = "AGIC was given an existing gateway, and does not create one. Create it again, or point AGIC at the right one."
		p.Report(f)
		return
	}
	f.Because = []checks.Effect{checks.NotSyncing(instance.Door)}
	failure := CreationFailure(p, instance)
	switch {
	case p.Deployments.At(agic.DeploymentOf(instance.AppGatewayID)).Absent():
		f.Evidence = append(f.Evidence, "AGIC has started no deployment to create it")
	case failure.String() != "":
		f.Summary, f.Evidence = "Gateway "+name+" was never created", append(f.Evidence, text.Quoted("AGIC's deployment failed", failure.String()))
	}
	switch meaning := Decode(failure); {
	case Creating(p, instance):
		f = f.AsPending("Gateway " + name + " is being created, which usually takes 6 minutes")
	case failure.Code == "" || meaning.Kind == RightsRefusal && meaning.MayPass || meaning.Kind == PassingRefusal:
		f.Advice, f.Fix = "AGIC creates a missing gateway only when it starts.", Restart(instance, nil)
	default:
		f.Advice = meaning.Advice
	}
	p.Report(f)
}))

// CreationFailure is why AGIC's deployment of the gateway failed, or the zero Problem.
func CreationFailure(p *checks.Pass, instance *agic.Instance) arm.Problem {
	if deployment := p.Deployments.At(agic.DeploymentOf(instance.AppGatewayID)); deployment.OK() && deployment.Value.State == arm.Failed {
		return deployment.Value.Error.Innermost()
	}
	return arm.Problem{}
}

// Creating reports whether AGIC is at work on a gateway that does not exist yet.
func Creating(p *checks.Pass, instance *agic.Instance) bool {
	if !instance.Creates || instance.AppGateway.OK() && !instance.AppGateway.Value.State.Busy() {
		return false
	}
	pod, _ := instance.Deployment.Value.Pod()
	deployment := p.Deployments.At(agic.DeploymentOf(instance.AppGatewayID))
	if deployment.OK() && deployment.Value.State.Busy() {
		return true
	}
	failed := deployment.OK() && deployment.Value.State == arm.Failed && deployment.Value.Timestamp.After(pod.Running)
	return !pod.Ready && !failed && pod.Restarts == 0 && p.Recent(pod.Running, 15*time.Minute)
}

// Stopped checks that the gateway is running.
var Stopped = checks.New(checks.Doc{
	ID: "gateway-stopped", Hop: checks.AppGateway, Title: "The gateway is running",
	Reads: "The gateway's operational state.",
	Means: "A stopped gateway answers nothing. AGIC clears the Ingresses' addresses, writes nothing and stays Ready.",
	Fix:   "Starts the gateway (disruptive: billing resumes), then restarts AGIC.",
}, checks.ForEach(traffic.AtFrontend, Gateways, func(p *checks.Pass, instance *agic.Instance) {
	gateway := instance.AppGateway.Value
	f := checks.Finding{Subject: checks.OnAzure(gateway.ID), Door: instance.Door, Severity: checks.Error, Hosts: instance.Hosts(), Summary: "Gateway " + gateway.Name + " is stopped",
		Evidence: []string{"its operationalState is " + gateway.Operational}, Causes: []checks.Effect{checks.NotSyncing(instance.Door), RefusesAll(instance)}, Because: []checks.Effect{checks.ClusterStopped}}
	if gateway.Stopped() {
		f.Fix = Restart(instance, fixes.StartGateway(gateway.ID))
		p.Report(f)
	} else if strings.EqualFold(gateway.Operational, "Starting") {
		p.Report(f.AsPending("Gateway " + gateway.Name + " is starting"))
	}
}))

// Failed checks that the gateway's last update succeeded.
var Failed = checks.New(checks.Doc{
	ID: "gateway-failed", Hop: checks.AppGateway, Title: "The gateway's last update succeeded",
	Reads: "The gateway's provisioning state and, while it is Updating, the activity log.",
	Means: "The gateway is Failed, or has been Updating for more than 30 minutes. It often still serves its old configuration.",
	Fix:   "Advice.",
}, checks.ForEach(traffic.AtSync, Gateways, func(p *checks.Pass, instance *agic.Instance) {
	gateway := instance.AppGateway.Value
	f := checks.Finding{Subject: checks.OnAzure(gateway.ID), Door: instance.Door, Severity: checks.Error, Hosts: instance.Hosts(),
		Causes: []checks.Effect{Refused(instance, AnyRefusal)}, Because: []checks.Effect{ProvisioningFails(instance)},
		Advice:  "Look for a Key Vault certificate that it cannot read, a security group or a route on its subnet. Once that is mended, an empty update clears the state.",
		Snippet: text.Command("az", "network", "application-gateway", "update", "--ids", string(gateway.ID))}
	if gateway.State == arm.Failed {
		f.Summary, f.Evidence = "Gateway "+gateway.Name+" is in the Failed state", []string{text.Quoted("AGIC's last write", instance.Write.Problem.String())}
		p.Report(f)
	}
	if !gateway.State.Busy() {
		return
	}
	activity, _ := checks.Have(p, p.Activity.At(gateway.ID))
	last := lastWrite(activity, func(arm.Activity) bool { return true })
	if text.ContainsAny(last.Status.Value, "Started", "Accepted") && !p.Recent(last.Time, 30*time.Minute) {
		f.Summary = fmt.Sprintf("Gateway %s has been %s for %s", gateway.Name, gateway.State, text.Span(p.Since(last.Time)))
		f.Evidence = []string{fmt.Sprintf("the write by %s at %s has not ended", last.Caller, last.Time.Format(time.RFC3339))}
		f.Advice = "Azure holds the update, and takes no other meanwhile. Nothing on your side ends it, so open a support request and give its correlation ID."
		f.Evidence, f.Snippet = append(f.Evidence, text.Quoted("its correlation ID", last.Correlation)), ""
		f.Causes = append(Refuses(instance, PassingRefusal), Frozen(instance))
		p.Report(f)
	}
}))

// lastWrite is the newest entry for a write of the gateway that passes the test, or the zero entry.
func lastWrite(activity []arm.Activity, keep func(arm.Activity) bool) arm.Activity {
	var last arm.Activity
	for _, entry := range activity {
		if strings.EqualFold(entry.Operation.Value, agic.WriteGateway) && entry.Time.After(last.Time) && keep(entry) {
			last = entry
		}
	}
	return last
}

// SKUUnsupported checks that the gateway's tier suits AGIC.
var SKUUnsupported = checks.New(checks.Doc{
	ID: "gateway-sku-unsupported", Hop: checks.AppGateway, Title: "The gateway's tier suits AGIC",
	Reads: "The gateway's SKU.",
	Means: "AGIC exits at start-up unless the tier is Standard_v2 or WAF_v2.",
	Fix:   "Advice.",
}, checks.ForEach(traffic.AtSync, Gateways, func(p *checks.Pass, instance *agic.Instance) {
	gateway := instance.AppGateway.Value
	if gateway.V2() {
		return
	}
	f := checks.Finding{Subject: checks.OnAzure(gateway.ID), Door: instance.Door, Severity: checks.Error, Hosts: instance.Hosts(),
		Summary:  fmt.Sprintf("Gateway %s has tier %s, which AGIC refuses", gateway.Name, gateway.SKU.Tier),
		Evidence: []string{fmt.Sprintf("its SKU is %s; AGIC needs Standard_v2 or WAF_v2", gateway.SKU.Name)},
		Advice:   "A v1 gateway cannot be upgraded in place. Create a v2 gateway in a subnet of its own, and point AGIC at it.",
		Causes:   Halts(instance)}
	if strings.EqualFold(gateway.SKU.Tier, "Basic") {
		f.Advice = "Change its tier to Standard_v2."
	}
	p.Report(f)
}))
