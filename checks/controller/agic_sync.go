package controller

import (
	"cmp"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/checks/appgw"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// AGICSyncFailing checks that Azure took AGIC's last write.
var AGICSyncFailing = checks.New(checks.Doc{
	ID: "agic-sync-failing", Hop: checks.AGIC, Title: "Azure took AGIC's last write",
	Reads: "The last outcome in AGIC's log, or its events where the log is silent.",
	Means: "Azure refused AGIC's last write, so no change reaches the gateway. AGIC stays Ready and does not retry. This is usually a symptom.",
	Fix:   "Restarts AGIC where the cause was outside Kubernetes and has gone; otherwise advice, with Azure's code decoded.",
}, checks.ForEach(traffic.AtSync, running, func(p *checks.Pass, instance *agic.Instance) {
	f := checks.Finding{Subject: appgw.OnAGIC(instance), Door: instance.Door, Severity: checks.Error, Hosts: instance.Hosts(), Causes: []checks.Effect{checks.NotSyncing(instance.Door)}}
	if !instance.Write.Refused {
		if !p.Unknown(instance.Deployment.Value.Log.Why()) && appgw.JustStarted(p, instance) {
			p.Report(f.AsPending("AGIC has just started, and has not written the gateway yet"))
		}
		return
	}
	problem := instance.Write.Problem
	meaning := appgw.Decode(problem)
	if meaning.Kind == appgw.PassingRefusal && instance.AppGateway.OK() && appgw.InStep(instance) {
		return
	}
	f.Summary, f.Advice = strings.TrimSuffix("Azure refused AGIC's last write: "+problem.Code, ": "), meaning.Advice
	f.Evidence, f.Because = []string{problem.String()}, []checks.Effect{appgw.Refused(instance, meaning.Kind), appgw.RefusesAll(instance)}
	pod, _ := instance.Deployment.Value.Pod()
	f.Because = append(f.Because, p.Unreached(snapshot.Key{Namespace: instance.Namespace, Name: pod.Name})...)
	switch {
	case meaning.Kind == appgw.RightsRefusal && meaning.MayPass && !rightsProven(p, instance, problem):
		f.Advice = "Grant AGIC's identity " + cmp.Or(problem.LackedAction(), "the right that the message names") + ", then restart AGIC."
	case meaning.MayPass:
		f.Fix = appgw.Restart(instance, nil)
	default:
		f.Causes = append(f.Causes, appgw.Frozen(instance))
	}
	p.Report(f)
}))

var running = appgw.Deployed.Where(func(p *checks.Pass, i *agic.Instance) bool {
	pod, _ := i.Deployment.Value.Pod()
	return !p.Unknown(i.Deployment.Value.Pods.Why()) && pod.Ready
})
