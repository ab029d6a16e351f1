package tui

import (
	"cmp"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"aksdoctor/internal/report"
	"aksdoctor/internal/text"
)

func (m *model) askTrace() tea.Cmd {
	suggested := m.list().selected().url
	cmd := m.ask("Trace a URL, or egress [HOST] [from NS/POD]: ", "", func(typed string) tea.Cmd { return m.trace(cmp.Or(typed, suggested)) })
	m.prompt.input.Placeholder = suggested
	return cmd
}

func (m *model) askFilter() tea.Cmd {
	cmd := m.ask("/", m.filter, func(string) tea.Cmd { return nil })
	m.prompt.filters = true
	return cmd
}

// prompt is a question in the footer. It is open while it has somewhere to submit to.
type prompt struct {
	input   textinput.Model
	submit  func(typed string) tea.Cmd
	filters bool
}

func newPrompt() prompt {
	input := textinput.New()
	input.SetVirtualCursor(false) // the terminal's own blinks for free
	input.SetStyles(textinput.Styles{Focused: textinput.StyleState{Prompt: report.Bold, Placeholder: report.Faint}, Cursor: textinput.CursorStyle{Blink: true}})
	input.KeyMap.Paste.SetEnabled(false)
	return prompt{input: input}
}

func (m *model) ask(question, preset string, submit func(string) tea.Cmd) tea.Cmd {
	m.prompt.submit, m.prompt.filters, m.prompt.input.Prompt, m.prompt.input.Placeholder = submit, false, question, ""
	m.prompt.input.SetWidth(max(m.width-ansi.StringWidth(question)-3, 3))
	m.prompt.input.SetValue(preset)
	m.prompt.input.CursorEnd()
	return m.prompt.input.Focus()
}

func (m *model) answer(msg tea.KeyPressMsg) tea.Cmd {
	submit := m.prompt.submit
	switch msg.String() {
	case "enter":
		m.prompt.submit = nil
		return submit(m.prompt.input.Value())
	case "esc", "ctrl+c":
		m.prompt.submit = nil
		switch {
		case m.flow.stage == confirming:
			m.cancel("Cancelled, so nothing was written.")
		case m.view == pickerView:
			m.show(m.back)
		case m.prompt.filters:
			m.show(m.view)
		}
		return nil
	case "up", "down":
		m.scroll(map[string]int{"up": -1, "down": 1}[msg.String()], m.flow.stage == confirming)
		return nil
	}
	return m.edit(msg)
}

func (m *model) edit(msg tea.Msg) (cmd tea.Cmd) {
	if m.prompt.submit == nil {
		return nil
	}
	m.prompt.input, cmd = m.prompt.input.Update(msg)
	if m.prompt.filters {
		m.filter = text.Line(m.prompt.input.Value())
		m.refill()
	}
	return cmd
}
