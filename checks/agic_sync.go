package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"aksdoctor/internal/agic"
)

var agicSyncFailing = &Check{Doc{
	ID: "agic-sync-failing", Hop: AGIC, Title: "Azure took AGIC's last write",
	Reads: "The last outcome in AGIC's log, or its events where the log is silent.",
	Means: "Azure refused AGIC's last write, so no change reaches the gateway. AGIC stays Ready and does not retry. This is usually a symptom.",
	Fix:   "Restarts AGIC where the cause was outside Kubernetes and has gone; otherwise advice, with Azure's code decoded.",
}, func(p *Pass) {
	for _, site := range p.sitesWhere(func(s *agic.Site) bool {
		pod, _ := s.Deployment.Value.Pod()
		return s.Deployment.OK() && !p.unknown(s.Deployment.Value.Pods.Why()) && pod.Ready
	}) {
		f := Finding{Subject: onAGIC(site), Site: site, Severity: Error, Hosts: site.Hosts(), causes: []effect{notSyncing(site)}}
		if !site.Write.Refused {
			if !p.unknown(site.Deployment.Value.Log.Why()) && p.justStarted(site) {
				p.report(f.pending("AGIC has just started, and has not written the gateway yet"))
			}
			continue
		}
		problem := site.Write.Problem
		meaning := decode(problem)
		if meaning.kind == passingRefusal && site.Gateway.OK() && inStep(site) {
			continue
		}
		f.Summary, f.Advice = strings.TrimSuffix("Azure refused AGIC's last write: "+problem.Code, ": "), meaning.meaning
		f.Evidence, f.because = []string{problem.String()}, []effect{refused(site, meaning.kind), refusesAll(site)}
		switch {
		case meaning.kind == rightsRefusal && meaning.retry && !p.rightsProven(site, problem):
			f.Advice = "Grant AGIC's identity " + cmp.Or(problem.LackedAction(), "the right that the message names") + ", then restart AGIC."
		case meaning.retry:
			f.Fix = restart(site, nil)
		default:
			f.causes = append(f.causes, frozen(site))
		}
		p.report(f)
	}
}}

func inStep(site *agic.Site) bool {
	return !slices.ContainsFunc(site.Routes, func(pair agic.Pair) bool { return pair.Standing != agic.InStep })
}

// justStarted reports whether AGIC's first write may still be on its way.
func (f *facts) justStarted(site *agic.Site) bool {
	pod, _ := site.Deployment.Value.Pod()
	return pod.Ready && !site.Write.Applied && !site.Write.Refused && f.recent(pod.Running, 30*time.Second)
}
