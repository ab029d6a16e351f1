package snapshot

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"aksdoctor/internal/text"
)

// Event is an event about an object.
type Event struct {
	Object  string        `json:"object"`
	Reason  string        `json:"reason"`
	Message text.Redacted `json:"message"`
	Time    time.Time     `json:"time"`
}

// NewEvent trims an event.
func NewEvent(e *corev1.Event) Event {
	last := Latest(e.LastTimestamp.Time, e.EventTime.Time, ptr.Deref(e.Series, corev1.EventSeries{}).LastObservedTime.Time)
	if last.IsZero() {
		last = e.CreationTimestamp.Time
	}
	return Event{e.InvolvedObject.Name, e.Reason, text.Redacted(text.Redact(e.Message)), last.UTC()}
}

// LastEvent returns the newest event about an object with one of the reasons, or the zero Event.
func LastEvent(events []Event, object string, reasons ...string) Event {
	var last Event
	for _, event := range events {
		if event.Object == object && slices.Contains(reasons, event.Reason) && !event.Time.Before(last.Time) {
			last = event
		}
	}
	return last
}
