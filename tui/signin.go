package tui

import (
	tea "charm.land/bubbletea/v2"

	"aksdoctor/internal/report"
)

// signInMsg is what a sign-in plugin has written for the person. It is "" when the plugin has ended.
type signInMsg string

func (m *model) awaitSignIn() tea.Msg {
	select {
	case words := <-m.SignIn:
		return signInMsg(words)
	case <-m.ctx.Done():
		return nil
	}
}

func (m *model) prompted(words signInMsg) tea.Cmd {
	m.signIn = string(words)
	m.rebuild()
	if words == "" && !m.feed.reading && m.flow.stage != running { // the read gave up while the person signed in
		return tea.Batch(m.read(true), m.awaitSignIn)
	}
	return m.awaitSignIn
}

func (m *model) signInRows() []row {
	return []row{{
		key:   "sign in",
		text:  underWay + " The kubeconfig's sign-in plugin is waiting for you",
		title: "Sign in to the cluster",
		page:  func(p *report.Page) { p.Line("", m.signIn) },
	}}
}
