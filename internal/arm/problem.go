package arm

import (
	"encoding/json"
	"regexp"
	"strings"

	"aksdoctor/internal/text"
)

// Problem is an error as ARM reports it.
type Problem struct {
	Code    string    `json:"code,omitzero"`
	Message string    `json:"message,omitzero"`
	Details []Problem `json:"details,omitzero"`
}

// UnmarshalJSON redacts the message, which can quote a request.
func (p *Problem) UnmarshalJSON(raw []byte) error {
	type plain Problem
	err := json.Unmarshal(raw, (*plain)(p))
	p.Message = text.Redact(p.Message)
	return err
}

// ParseProblem reads an error body. ARM wraps the error in an object; AKS does not.
func ParseProblem(body []byte) Problem {
	var wrapped struct {
		Error Problem `json:"error"`
	}
	if json.Unmarshal(body, &wrapped) == nil && wrapped.Error.Code != "" {
		return wrapped.Error
	}
	var bare Problem
	_ = json.Unmarshal(body, &bare) // a body that is no JSON names no problem
	return bare
}

// Innermost skips wrappers such as DeploymentFailed.
func (p Problem) Innermost() Problem {
	if len(p.Details) > 0 && p.Details[0].Code != "" {
		return p.Details[0].Innermost()
	}
	return p
}

func (p Problem) String() string { return strings.Trim(p.Code+": "+p.Message, ": ") }

var (
	quotedProblem = regexp.MustCompile(`(?i)\bcode\\?"?[=:]\s*\\?"(\w+)\\?",?\s*\\?"?message\\?"?[=:]\s*\\?"((?:[^"\\]|\\[^"])*)`)
	lackedAction  = regexp.MustCompile(`(?i)perform action(?:\(s\))? '?([\w./*]+\w)`)
)

// FindProblem picks ARM's error out of a log line or an event. The last one quoted is the innermost.
func FindProblem(line string) Problem {
	found := quotedProblem.FindAllStringSubmatch(line, -1)
	if found == nil {
		return Problem{Message: line}
	}
	last := found[len(found)-1]
	return Problem{Code: last[1], Message: last[2]}
}

// LackedAction is the action that an authorization error asks for, or "". A linked error names the one held first.
func (p Problem) LackedAction() string {
	found := lackedAction.FindAllStringSubmatch(p.Message, -1)
	if found == nil {
		return ""
	}
	return found[len(found)-1][1]
}
