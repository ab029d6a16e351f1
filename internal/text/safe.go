// Package text keeps outside text inert in terminals, shells and HCL, and words small phrases.
package text

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Line returns s as one line with no escape sequence, control character or direction override.
func Line(s string) string { return clean(s, "") }

// Block is Line for text that keeps its line breaks and tabs.
func Block(s string) string { return clean(s, "\n\t") }

// Lines applies Line to each element.
func Lines(all []string) []string {
	var cleaned []string
	for _, s := range all {
		cleaned = append(cleaned, Line(s))
	}
	return cleaned
}

func clean(s, keep string) string {
	active := func(r rune) bool {
		if r >= ' ' && r < unicode.MaxASCII {
			return false
		}
		return !strings.ContainsRune(keep, r) &&
			(r == unicode.ReplacementChar || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
	}
	if !strings.ContainsFunc(s, active) {
		return s
	}
	return strings.Map(func(r rune) rune {
		switch {
		case !active(r):
			return r
		case r == '\n' || r == '\t':
			return ' '
		}
		return -1
	}, ansi.Strip(strings.ToValidUTF8(s, "")))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Command joins words into a POSIX shell command in which each stays one argument.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Line(word)
		if !plainWord.MatchString(quoted[i]) {
			quoted[i] = "'" + strings.ReplaceAll(quoted[i], "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// InCluster is the name of the context of a program that runs in a pod, with no kubeconfig.
const InCluster = "in-cluster"

// Kubectl is a kubectl command that acts on one context, whichever is current when it is run.
func Kubectl(context string, words ...string) string { return inContext("kubectl", context, words) }

// Self is an aksdoctor command that acts on one context.
func Self(context string, words ...string) string { return inContext("aksdoctor", context, words) }

func inContext(program, context string, words []string) string {
	words = append([]string{program}, words...)
	if context != "" && context != InCluster {
		words = append(words, "--context", context)
	}
	return Command(words...)
}

// HCL returns s as a Terraform string literal in which nothing is interpolated.
func HCL[S ~string](s S) string {
	return string(hclwrite.TokensForValue(cty.StringVal(Line(string(s)))).Bytes())
}

// FormatHCL lays out Terraform source as `terraform fmt` does.
func FormatHCL(source string) string { return string(hclwrite.Format([]byte(source))) }

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// Label turns words into a Terraform resource name. The first word must start with a letter.
func Label(words ...string) string {
	return strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(strings.Join(words, "_")), "_"), "_")
}
