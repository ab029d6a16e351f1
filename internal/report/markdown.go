package report

import (
	"fmt"
	"strings"
	"time"
)

// inline escapes what Markdown, HTML or a ticket's mentions would act on.
var inline = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "<", "&lt;", ">", "&gt;",
	"&", "&amp;", "|", `\|`, "#", `\#`, "~", `\~`, "@", "&#64;").Replace

// fenced is a code block whose fence is longer than any run of backticks in it.
func fenced(language, code string) string {
	code = strings.TrimRight(code, "\n")
	if code == "" {
		return ""
	}
	fence := "```"
	for strings.Contains(code, fence) {
		fence += "`"
	}
	return fence + language + "\n" + code + "\n" + fence + "\n\n"
}

func paragraph(label, words string) string {
	if words == "" {
		return ""
	}
	return "**" + label + ":** " + inline(words) + "\n\n"
}

func bullets(label string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "**" + label + "**\n\n- " + strings.ReplaceAll(inline(strings.Join(items, "\n")), "\n", "\n- ") + "\n\n"
}

// markdown is an incident note.
func markdown(r *Report) string {
	var b strings.Builder
	b.WriteString("# aksdoctor: " + inline(r.title()) + "\n\n")
	if !r.TakenAt.IsZero() {
		b.WriteString("Read at " + r.TakenAt.Format(time.RFC3339) + ". ")
	}
	if r.Manifests != nil {
		b.WriteString(inline(r.Manifests.line()) + ". ")
	}
	if r.Coverage != nil {
		b.WriteString(inline(r.Coverage.Line) + ". ")
	}
	b.WriteString(r.Tally() + ".\n\n")
	for _, attempt := range r.Fixes {
		b.WriteString("## Fix " + inline(attempt.Headline()) + "\n\n" + paragraph("Check", attempt.Check) +
			paragraph("Journal entry", attempt.ID) + paragraph("Result", attempt.Message))
		if attempt.Request != "" {
			b.WriteString("**Hand over**\n\n" + fenced("", attempt.Request))
		}
	}
	for root, symptoms := range r.roots() {
		fmt.Fprintf(&b, "## %s: %s\n\n", root.Severity, inline(root.Summary))
		var shown []string
		for _, symptom := range symptoms {
			shown = append(shown, symptom.Summary)
		}
		b.WriteString(paragraph("Check", root.Check) + paragraph("Resource", root.Resource) + paragraph("Affects", strings.Join(root.Hosts, ", ")) +
			paragraph("Holds up changes to", strings.Join(root.HeldUp, ", ")))
		if root.File != "" {
			b.WriteString(paragraph("Source", fmt.Sprintf("%s:%d", root.File, root.Line)) + fenced("hcl", root.Excerpt))
		}
		b.WriteString(bullets("Symptoms", shown) + bullets("Evidence", root.Evidence) + paragraph("Advice", root.Advice) +
			fenced("", root.Snippet) + fenced("diff", root.Diff) + paragraph("No fix", root.Withheld))
		if fix := root.Fix; fix != nil {
			b.WriteString(paragraph("Fix", fix.Title+" ("+fix.Terms()+")") + paragraph("Warning", fix.Reverted) +
				bullets("Notes", fix.Notes) + bullets("Losses", fix.Losses) +
				fenced("sh", strings.Join(fix.Commands, "\n")) + paragraph("To make it last", fix.Lasting))
			for _, source := range fix.Sources() {
				b.WriteString(source.Name + ":\n\n" + fenced(source.Language, source.Code))
			}
		}
	}
	for title, lines := range r.Manifests.sections {
		b.WriteString(bullets(title, lines))
	}
	var gaps, changes, ignored []string
	for _, gap := range r.gaps() {
		gaps = append(gaps, strings.Join(gap.checks, ", ")+": "+gap.reason)
	}
	for _, change := range r.Changes {
		changes = append(changes, changeText(change))
	}
	for _, f := range r.Ignored {
		ignored = append(ignored, f.Summary+" ("+f.Reason+")")
	}
	b.WriteString(bullets("Not checked", gaps) + bullets(changesTitle(r), changes) + bullets("Ignored", ignored))
	return strings.TrimRight(b.String(), "\n") + "\n"
}
