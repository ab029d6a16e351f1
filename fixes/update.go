package fixes

import (
	"aksdoctor/internal/arm"
)

// Update edits a cluster or a subnet: it reads the raw JSON, changes the named fields, and writes it back with its ETag.
type Update struct {
	What     string `json:"what"`
	Az       string `json:"command"`
	UndoAz   string `json:"undoCommand"`
	Resource arm.ID `json:"resource"`
	Edits    Edits  `json:"edits"`
	// Joins are the resources that the body refers to, which ARM wants the caller to have rights on too.
	Joins  []arm.ID `json:"joins,omitzero"`
	Caveat string   `json:"caveat,omitzero"`
}

// Summary implements Step.
func (u *Update) Summary() string { return u.What }

// Command implements Step.
func (u *Update) Command(string) string { return u.Az }

// Kind implements Step.
func (*Update) Kind() string { return "update" }

// Reverse implements Step.
func (u *Update) Reverse() (Step, string) {
	return &Update{What: Undoing(u.What), Az: u.UndoAz, UndoAz: u.Az, Resource: u.Resource, Edits: u.Edits.reversed(), Joins: u.Joins}, u.Caveat
}
