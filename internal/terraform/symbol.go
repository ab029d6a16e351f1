package terraform

import (
	"strings"

	"github.com/zclconf/go-cty/cty"

	"aksdoctor/internal/arm"
)

// A string that cannot be resolved is replaced by a symbol that says where it comes from, such as «var.stage».
// Two uses of one symbol are the same string. Nothing else is known of it.
const symbolMark = "«"

// anyText stands for a string whose origin is not known, so it is not the same as itself.
const anyText = symbolMark + "?»"

func symbol(about string) string {
	return symbolMark + strings.ReplaceAll(about, "/", "|") + "»"
}

// isSymbolic reports whether a value is a string with a symbol in it.
func (v value) isSymbolic() bool { return strings.Contains(v.text(), symbolMark) }

// isBareSymbol reports whether nothing at all is known of a string.
func (v value) isBareSymbol() bool {
	return strings.HasPrefix(v.text(), symbolMark) && strings.Count(v.text(), symbolMark) == 1 && strings.HasSuffix(v.text(), "»")
}

// isSettled reports whether a value has no unknown and no symbol at any depth.
func (v value) isSettled() bool {
	for _, inner := range cty.DeepValues(v.Value) {
		if !inner.IsKnown() || (value{inner}).isSymbolic() {
			return false
		}
	}
	return true
}

// literal is a value for a decision that a symbol cannot make.
func (v value) literal() value {
	if v.isSymbolic() {
		return unknown
	}
	return v
}

// symbolsFor is the value of a variable that was not given: symbols for its strings, and unknown for the rest.
func symbolsFor(name string, kind cty.Type) cty.Value {
	switch {
	case kind == cty.String:
		return cty.StringVal(symbol(name))
	case kind.IsObjectType():
		members := attributes{}
		for member, inner := range kind.AttributeTypes() {
			if members[member] = cty.DynamicVal; !kind.AttributeOptional(member) {
				members[member] = symbolsFor(name+"."+member, inner)
			}
		}
		return cty.ObjectVal(members)
	case kind.IsPrimitiveType():
		return cty.UnknownVal(kind).RefineNotNull()
	}
	return cty.DynamicVal
}

// equal is == for values that may hold symbols.
func equal(a, b value) value {
	isSame := a.RawEquals(b.Value)
	switch {
	case a.IsNull() || b.IsNull() || !strings.Contains(a.flat()+b.flat(), symbolMark):
		return value{a.Equals(b.Value)}
	case isSame && a.IsWhollyKnown() && !strings.Contains(a.flat(), anyText):
		return value{cty.True}
	case a.set() == no && !b.isBareSymbol() && b.set() == yes, b.set() == no && !a.isBareSymbol() && a.set() == yes:
		return value{cty.False}
	}
	return value{cty.UnknownVal(cty.Bool)}
}

// sameText says whether two strings are one. An empty one is not known.
func sameText(a, b string) truth {
	switch {
	case a == "" || b == "" || strings.Contains(a+b, anyText):
		return maybe
	case strings.EqualFold(a, b):
		return yes
	}
	return min(maybe, certain(strings.Contains(a+b, symbolMark)))
}

// within says whether one resource ID is another or lies inside it. Subscriptions are not told apart.
func within(inner, outer string) truth {
	if strings.Contains(strings.ToLower(outer), "/managementgroups/") {
		return yes
	}
	if !strings.HasPrefix(inner, "/") || !strings.HasPrefix(outer, "/") {
		start, _, _ := strings.Cut(strings.TrimPrefix(inner, outer), "/")
		return max(maybe, certain(start == "" && sameText(outer, outer) == yes && strings.HasPrefix(inner, outer)))
	}
	in, out := strings.Split(arm.ID(inner).Key(), "/"), strings.Split(arm.ID(outer).Key(), "/")
	answer := certain(len(out) <= len(in))
	for i := 3; i < min(len(in), len(out)); i++ {
		answer = min(answer, sameText(in[i], out[i]))
	}
	return answer
}

func same(a, b string) truth { return min(within(a, b), within(b, a)) }
