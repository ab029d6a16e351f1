package tui

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/text"
	"aksdoctor/internal/trace"
)

const egress = "egress"

func (m *model) traceRows() []row {
	if m.feed.Diagnosis == nil {
		return m.waitingRows()
	}
	path := m.path()
	var rows []row
	for i, hop := range path.Hops {
		prefix, rest := path.Line(hop)
		if hop.Door != "" {
			prefix += report.Faint.Render(hop.Door) + " "
		}
		r := row{key: fmt.Sprint(i), text: prefix + rest, finding: m.feed.byID[hop.Finding], title: hop.Name}
		if r.finding == nil {
			r.page = func(p *report.Page) { p.Line(hop.State.Mark()+" ", hop.Detail) }
		} else {
			r.title, r.enter = r.finding.Summary, func() tea.Cmd {
				m.show(findingsView)
				m.list().choose(hop.Finding)
				return nil
			}
		}
		rows = append(rows, r)
	}
	if path.Answer != nil {
		answer := text.Line(path.Answer.String())
		rows = append(rows, row{key: "answer", text: fmt.Sprintf("%-15s", "  Answer") + answer, title: "Answer", page: func(p *report.Page) { p.Line("", answer) }})
	}
	return rows
}

func (m *model) path() trace.Trace {
	return m.traced(m.feed.Diagnosis)
}

// trace shows the path of what someone typed.
func (m *model) trace(typed string) tea.Cmd {
	if strings.EqualFold(strings.TrimSpace(typed), egress) {
		return m.showTrace(trace.Egress)
	}
	target, err := trace.ParseURL(typed)
	if err != nil {
		m.notice = "That is not a URL. Write one like https://shop.example.com/api, or egress."
		return nil
	}
	return m.showTrace(func(d *doctor.Diagnosis) trace.Trace {
		path, _ := trace.Request(d, trace.Query{URL: target}) // only --via can fail
		return path
	})
}

// showTrace shows a path, with its first broken hop selected.
func (m *model) showTrace(follow func(*doctor.Diagnosis) trace.Trace) tea.Cmd {
	m.traced = follow
	path := m.path()
	m.lists[traceView], m.tracedTitle, m.back = list{}, "Trace of "+path.Target, m.home()
	m.show(traceView)
	m.list().choose(fmt.Sprint(slices.IndexFunc(path.Hops, func(hop trace.Hop) bool { return hop.State == trace.Broken })))
	return nil
}

// home is the view that esc returns to.
func (m *model) home() view {
	if m.view <= routesView {
		return m.view
	}
	return m.back
}
