package terraform

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"aksdoctor/internal/text"
)

// value is a Terraform value that may be unknown or absent at any depth.
type value struct{ cty.Value }

var (
	unknown = value{cty.DynamicVal}
	absent  = value{cty.NullVal(cty.DynamicPseudoType)}
)

// truth is an answer that can also be "cannot tell". The order lets min be "and", and max be "or".
type truth int

const (
	no truth = iota
	maybe
	yes
)

func certain(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) not() truth { return yes - t }

func (v value) sequence() bool {
	t := v.Type()
	return t.IsTupleType() || t.IsListType() || t.IsSetType()
}

// get follows a dotted path in any letter case. A nested block counts as its first instance.
func (v value) get(path string) value {
	for name := range strings.SplitSeq(path, ".") {
		if v.sequence() && v.IsKnown() {
			v = v.first()
		}
		if !v.literal().IsKnown() {
			return unknown
		}
		found := absent
		for key, member := range v.members() {
			if strings.EqualFold(key, name) {
				found = member
			}
		}
		v = found
	}
	return v
}

// members yields the keys and values of an object or a map.
func (v value) members() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !v.IsKnown() || v.IsNull() || !v.Type().IsObjectType() && !v.Type().IsMapType() {
			return
		}
		for key, member := range v.Elements() {
			if !yield(key.AsString(), value{member}) {
				return
			}
		}
	}
}

// items lists a sequence's elements. Anything else that is there counts as one.
func (v value) items() []value {
	if v.IsNull() {
		return nil
	}
	if !v.IsKnown() || !v.sequence() {
		return []value{v}
	}
	var items []value
	for _, item := range v.Elements() {
		items = append(items, value{item})
	}
	return items
}

func (v value) first() value {
	if items := v.items(); len(items) > 0 {
		return items[0]
	}
	return absent
}

// text is a known string, and otherwise "".
func (v value) text() string {
	if v.IsKnown() && !v.IsNull() && v.Type() == cty.String {
		return v.AsString()
	}
	return ""
}

// set says whether an argument or a block is there.
func (v value) set() truth {
	switch {
	case !v.IsKnown():
		return maybe
	case v.IsNull():
		return no
	case v.Type() == cty.String:
		return certain(v.AsString() != "")
	}
	return certain(len(v.items()) > 0)
}

// given is an argument that is known to be there, even if its value is not.
func (v value) given() value {
	if !v.IsKnown() {
		return value{cty.StringVal(anyText)}
	}
	return v
}

// on says whether a switch is true.
func (v value) on() truth {
	if !v.literal().IsKnown() {
		return maybe
	}
	return certain(v.RawEquals(cty.True) || v.text() == "true")
}

// flat is every key and string inside, for searching.
func (v value) flat() string {
	var b strings.Builder
	_ = cty.Walk(v.Value, func(_ cty.Path, inner cty.Value) (bool, error) { // the callback never fails
		for key := range (value{inner}).members() {
			b.WriteString(key + "\n")
		}
		b.WriteString(value{inner}.text() + "\n")
		return true, nil
	})
	return b.String()
}

// hasSymbolicKey is asked after each look-up that misses, so it does not walk a map that is too long to be written by hand.
func (v value) hasSymbolicKey() bool {
	if v.IsKnown() && !v.IsNull() && v.CanIterateElements() && v.LengthInt() > 200 {
		return false
	}
	for key := range v.members() {
		if key != hasMore && strings.Contains(key, symbolMark) {
			return true
		}
	}
	return false
}

func (v value) hasDoubtfulMember() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(maps.Collect(v.members()))), value.mayBeAbsent)
}

// mayBeAbsent reports whether nothing is known of a member, as when its filter in a for expression was unknown.
func (v value) mayBeAbsent() bool { return !v.IsKnown() && v.Type() == cty.DynamicPseudoType }

func (t truth) value() value {
	return value{map[truth]cty.Value{no: cty.False, maybe: cty.UnknownVal(cty.Bool), yes: cty.True}[t]}
}

// orUnknown turns a call that failed into an unknown.
func (v value) orUnknown() value { return text.If(v.Type() == cty.NilType, unknown, v) }
