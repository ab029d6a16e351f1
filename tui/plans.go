package tui

import (
	tea "charm.land/bubbletea/v2"

	"aksdoctor/internal/report"
)

func (m *model) whyNoChoice() string {
	if root := m.selectedRoot(); root == nil || root.Fix == nil || len(root.Fix.Choices) < 2 {
		return "There is no other plan to pick here."
	}
	return ""
}

// showPlans lists the plans of the selected finding. Picking one asks for consent at once, so no choice is ever left behind.
func (m *model) showPlans() {
	m.choosing, m.lists[plansView], m.back = m.selectedRoot().ID, list{}, m.home()
	m.show(plansView)
}

func (m *model) planRows() []row {
	root := m.feed.byID[m.choosing]
	if root == nil || root.Fix == nil {
		return []row{{text: report.Faint.Render("The finding has gone, or has no fix any more.")}}
	}
	var rows []row
	for _, plan := range root.Fix.Choices {
		fix := report.NewFix(plan)
		rows = append(rows, row{
			key:     fix.Title,
			text:    fix.Title,
			title:   fix.Title,
			finding: root,
			plan:    plan,
			enter:   m.fixIfPossible,
		})
	}
	return rows
}

func (m *model) fixIfPossible() tea.Cmd {
	if m.notice = m.whyNoFix(); m.notice != "" {
		return nil
	}
	return m.askFix()
}
