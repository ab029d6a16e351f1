package tui

import (
	"context"
	"time"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/time/rate"

	"aksdoctor/internal/doctor"
)

// A few changes show at once. A cluster that never rests is read again at this pace.
const (
	changeBurst = 6
	changeEvery = 10 * time.Second
	// settling lets the changes of one apply arrive together.
	settling = 150 * time.Millisecond
)

type changedMsg struct{ of *doctor.Doctor }

// watch starts the cluster's watches, and ends those of the one before.
func (m *model) watch() tea.Cmd {
	if m.stopWatching != nil {
		m.stopWatching()
	}
	ctx, stop := context.WithCancel(m.ctx)
	m.stopWatching = stop
	d, changed, pace := m.Doctor, m.Doctor.Watch(ctx), rate.NewLimiter(rate.Every(changeEvery), changeBurst)
	return m.stream(func(work func()) { go work() }, func(send func(tea.Msg)) {
		for pace.Wait(ctx) == nil {
			select {
			case <-changed:
				time.Sleep(settling)
				send(changedMsg{d})
			case <-ctx.Done():
			}
		}
	})
}

// changed reads again, now or as soon as the read under way has ended. A fix that runs does its own reading.
func (m *model) changed(msg changedMsg) tea.Cmd {
	if msg.of != m.Doctor || m.flow.stage == running {
		return nil
	}
	if m.feed.isBehind = m.feed.reading; m.feed.isBehind {
		return nil
	}
	return m.read(false)
}
