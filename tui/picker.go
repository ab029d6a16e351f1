package tui

import (
	"cmp"

	tea "charm.land/bubbletea/v2"

	"aksdoctor/internal/report"
	"aksdoctor/internal/text"
)

// pick opens the picker, where whatever is typed filters.
func (m *model) pick() tea.Cmd {
	m.toggle(pickerView)
	if m.feed.Diagnosis != nil {
		m.list().choose(cmp.Or(m.Name, m.feed.Context))
	}
	cmd := m.ask("Type to filter: ", "", func(string) tea.Cmd { return m.enter() })
	m.prompt.filters = true
	return cmd
}

func (m *model) pickerRows() []row {
	var rows []row
	for _, choice := range m.Choices {
		rows = append(rows, row{key: choice.Name, text: pad(text.Line(choice.Name), 22) + " " + report.Faint.Render(choice.About), enter: m.switchTo(choice.Name)})
	}
	return rows
}

func (m *model) switchTo(name string) func() tea.Cmd {
	return func() tea.Cmd {
		if m.notice = m.whyNoSwitch(); m.notice != "" {
			return nil
		}
		next, err := m.Open(name)
		if err != nil {
			m.notice = text.Line(err.Error())
			return nil
		}
		m.feed.stop()
		m.Doctor, m.Name, m.feed, m.flow = next, name, feed{round: m.feed.round}, flow{run: m.flow.run}
		m.lists[findingsView], m.lists[routesView], m.lists[changesView] = list{}, list{}, list{}
		m.show(findingsView)
		return tea.Batch(m.watch(), m.read(true))
	}
}
