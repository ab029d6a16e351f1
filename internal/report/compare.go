package report

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/internal/compare"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/text"
)

// mostDifferences is how many of one kind text and Markdown show. JSON has them all.
const mostDifferences = 25

const notAProof = "This is a comparison of requests that were derived from both doors' routes, and not a proof."

// Comparison is the result of `compare`.
type Comparison struct {
	SchemaVersion int `json:"schemaVersion"`
	// Verdict is "same", "differs" or "unknown".
	Verdict string `json:"verdict"`
	*compare.Comparison
	Note string `json:"note"`
}

// NewComparison gives a comparison its verdict.
func NewComparison(c *compare.Comparison) Comparison {
	verdict := text.If(len(c.Unknown) > 0, "unknown", "same")
	return Comparison{SchemaVersion, text.If(c.Changes(), "differs", verdict), c, notAProof}
}

func (c Comparison) title() string { return c.Old + " → " + c.New }

func (c Comparison) tally() string {
	changes := lists.Where(c.Differences, func(d compare.Difference) bool { return d.Severity != checks.Info })
	return text.Count(c.Requests, "request") + " compared: " + map[string]string{
		"same":    "nothing that is served changes.",
		"unknown": "no change was found, but not all could be compared.",
		"differs": text.Count(len(changes), "change") + " to what is served."}[c.Verdict]
}

// heading names a difference by its example, or else by what it is about.
func heading(d compare.Difference) string {
	if d.Requests > 1 {
		return fmt.Sprintf("%s, and %d like it", d.Example, d.Requests-1)
	}
	return cmp.Or(d.Example, d.Subject, "the door")
}

func (c Comparison) byKind() iter.Seq2[compare.Kind, []compare.Difference] {
	return lists.Group(c.Differences, func(d compare.Difference) compare.Kind { return d.Kind })
}

func leftOff(differences []compare.Difference) string {
	return text.If(len(differences) <= mostDifferences, "", fmt.Sprintf("and %d more, which -o json lists", len(differences)-mostDifferences))
}

// WriteComparison writes the result of `compare`.
func (o Output) WriteComparison(c Comparison) error {
	switch o.Format {
	case JSON:
		return o.JSON(c)
	case Markdown:
		return o.print(c.markdown())
	default:
		return o.Page(c.page)
	}
}

func (c Comparison) page(p *Page) {
	p.Line("", Bold.Render(c.title()))
	for kind, differences := range c.byKind() {
		p.WriteString("\n")
		p.Line(Mark(differences[0].Severity)+" ", Bold.Render(kind.Title()))
		for _, d := range differences[:min(len(differences), mostDifferences)] {
			p.Line("  ", heading(d))
			p.lineIfAny("    "+Faint.Render("old")+"  ", d.Old)
			p.lineIfAny("    "+Faint.Render("new")+"  ", d.New)
		}
		p.lineIfAny("  ", leftOff(differences))
	}
	p.WriteString("\n")
	for _, unknown := range c.Unknown {
		p.Line(Unsure+" ", "Not compared: "+unknown)
	}
	p.Line("", c.tally())
	p.Line("", Faint.Render(c.Note))
}

func (c Comparison) markdown() string {
	var b strings.Builder
	b.WriteString("# aksdoctor: " + inline(c.title()) + "\n\n" + c.tally() + " " + c.Note + "\n\n")
	for kind, differences := range c.byKind() {
		fmt.Fprintf(&b, "## %s: %s\n\n| Example | Old | New |\n|---|---|---|\n", differences[0].Severity, kind.Title())
		for _, d := range differences[:min(len(differences), mostDifferences)] {
			fmt.Fprintf(&b, "| %s | %s | %s |\n", inline(heading(d)), inline(d.Old), inline(d.New))
		}
		b.WriteString("\n" + paragraph("Left off", leftOff(differences)))
	}
	b.WriteString(bullets("Not compared", c.Unknown))
	return strings.TrimRight(b.String(), "\n") + "\n"
}
