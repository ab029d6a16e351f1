package checks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // traffic fails, or changes do not reach the gateway, now
	Warning Severity = "warning" // it will fail, is silently ignored, or is exposed
	Info    Severity = "info"
)

// Rank orders severities, the worst highest.
func (s Severity) Rank() int { return slices.Index([]Severity{Info, Warning, Error}, s) }

func errorIf(now bool) Severity {
	if now {
		return Error
	}
	return Warning
}

// Finding is one fault, or one thing worth knowing.
type Finding struct {
	Subject
	ID, Check string
	Hop       Hop
	Severity  Severity
	// Detail tells findings of one check about one subject apart. It is part of the ID, so it holds no count or time.
	Detail   string
	Summary  string
	Evidence []string
	// Hosts are affected now. HeldUp may still serve, but changes to them do not reach the gateway.
	Hosts, HeldUp []string
	// Advice is what to do by hand, and Snippet is something to paste.
	Advice, Snippet string
	Fix             *fixes.Plan
	// Withheld says why the usual fix is not offered.
	Withheld string
	// CausedBy is the ID of the root cause, for a symptom.
	CausedBy string
	// Pending says that Azure or a controller is at work, so that the finding may go by itself.
	Pending bool
	// Site is the AGIC that the finding is about. Its fix, if it has one, lets that AGIC write.
	Site *agic.Site
	// Services and Ports narrow the requests that the finding touches. None means any.
	Services []snapshot.Key
	Ports    []int32
	Source   *Source

	causes, because []effect
	// claims is the Ingresses that its fix hands to AGIC.
	claims []*snapshot.Ingress
	// isOutage says that requests fail now, so that the finding is never played down as under way.
	isOutage bool
}

// Source is the place of a finding in Terraform, and the change that mends it.
type Source struct {
	File    string
	Line    int
	Excerpt string
	Diff    string
	// Mechanical says that --fix applies the diff.
	Mechanical bool
}

// Subject is what a finding is about.
type Subject struct {
	Resource string
	// Namespace is empty for what serves every namespace.
	Namespace string
	// Ignores is the object's ignore annotation.
	Ignores string
}

func onAzure(id arm.ID) Subject { return Subject{Resource: string(id)} }

func on(kind kube.Kind, object snapshot.Meta) Subject {
	return Subject{kind.Named(object.Namespace, object.Name).String(), object.Namespace, object.Annotations[snapshot.IgnoreAnnotation]}
}

func onIngress(ingress *snapshot.Ingress) Subject { return on(kube.Ingresses, ingress.Meta) }

func onAGIC(site *agic.Site) Subject {
	meta := snapshot.Meta{Key: site.Key}
	if site.Deployment.OK() {
		meta = site.Deployment.Value.Meta
	}
	subject := on(kube.Deployments, meta)
	subject.Namespace = ""
	return subject
}

// Loud reports whether the finding is an error or a warning.
func (f *Finding) Loud() bool { return f.Severity != Info }

// Seal gives a finding its check and its stable ID, and makes its text inert.
func (f *Finding) Seal(doc Doc) *Finding {
	identity := []string{doc.ID, strings.ToLower(f.Resource), f.Detail}
	if f.Site != nil {
		identity = append(identity, f.Site.Key.String())
	}
	sum := sha256.Sum256([]byte(strings.Join(identity, "\x00")))
	f.ID, f.Check, f.Hop = fmt.Sprintf("%x", sum[:5]), doc.ID, doc.Hop
	f.Resource, f.Summary, f.Advice, f.Snippet = text.Line(f.Resource), text.Line(f.Summary), text.Line(f.Advice), text.Block(f.Snippet)
	f.Evidence = slices.DeleteFunc(text.Lines(f.Evidence), func(line string) bool { return line == "" })
	f.Hosts = text.Set(text.Lines(f.Hosts))
	return f
}

// pending turns a finding into a note that something is under way.
func (f Finding) pending(summary string) Finding {
	f.Severity, f.Pending, f.Summary, f.Fix, f.Advice = Info, true, summary, nil, ""
	return f
}

// Sort puts root causes first, then orders by severity, and otherwise keeps the order.
func Sort(findings []*Finding) {
	slices.SortStableFunc(findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(min(len(a.CausedBy), 1), min(len(b.CausedBy), 1)), cmp.Compare(b.Severity.Rank(), a.Severity.Rank()))
	})
}

// quoted is a line of evidence that is left out when there is nothing to quote.
func quoted(label, words string) string {
	if words == "" {
		return ""
	}
	return label + ": " + words
}

// mostNamed bounds a list in a sentence, and mostLines a list of evidence.
const mostNamed, mostLines = 4, 20

func brief(items []string) string { return text.List(items, mostNamed) }

// distinct leaves out empty and repeated lines, and keeps the order.
func distinct(lines []string) []string {
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		repeated := seen[line]
		seen[line] = true
		return repeated
	})
}

func capped(lines []string) []string {
	if len(lines) <= mostLines {
		return lines
	}
	return append(lines[:mostLines:mostLines], fmt.Sprintf("and %d more", len(lines)-mostLines))
}
