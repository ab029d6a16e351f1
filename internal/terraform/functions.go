package terraform

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-cty-funcs/cidr"
	"github.com/hashicorp/go-cty-funcs/encoding"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"sigs.k8s.io/yaml"

	"aksdoctor/internal/text"
)

// errFails is a call that Terraform would refuse too.
var errFails = errors.New("the call fails")

// moving are the functions that move strings about without looking into them, so a symbol may pass through.
var moving = map[string]function.Function{
	"chunklist": stdlib.ChunklistFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc,
	"concat": stdlib.ConcatFunc, "distinct": stdlib.DistinctFunc, "element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc,
	"format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc, "indent": stdlib.IndentFunc, "join": stdlib.JoinFunc,
	"reverse": stdlib.ReverseListFunc, "setproduct": stdlib.SetProductFunc, "setunion": stdlib.SetUnionFunc,
	"slice": stdlib.SliceFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc, "try": try, "can": can,
}

// looking are the functions that look into strings.
var looking = map[string]function.Function{
	"abs": stdlib.AbsoluteFunc, "base64decode": encoding.Base64DecodeFunc, "base64encode": encoding.Base64EncodeFunc,
	"ceil": stdlib.CeilFunc, "chomp": stdlib.ChompFunc, "cidrhost": cidr.HostFunc, "cidrnetmask": cidr.NetmaskFunc,
	"cidrsubnet": cidr.SubnetFunc, "cidrsubnets": cidr.SubnetsFunc, "csvdecode": stdlib.CSVDecodeFunc, "floor": stdlib.FloorFunc,
	"lower": stdlib.LowerFunc, "max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc,
	"range": stdlib.RangeFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,
	"setintersection": stdlib.SetIntersectionFunc, "setsubtract": stdlib.SetSubtractFunc, "sort": stdlib.SortFunc,
	"split": stdlib.SplitFunc, "substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc, "trim": stdlib.TrimFunc,
	"trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc,
	"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number),
	"startswith": test(strings.HasPrefix), "endswith": test(strings.HasSuffix), "strcontains": test(strings.Contains),
	"replace": loose(replaceText),
}

// own are the functions that the libraries lack, or that must keep what is known of a value that is partly unknown.
var own = map[string]func([]value) value{
	"tostring": to(cty.String), "tolist": to(cty.List(cty.DynamicPseudoType)),
	"tomap": to(cty.Map(cty.DynamicPseudoType)), "toset": to(cty.Set(cty.DynamicPseudoType)),
	// An encoded value stays more useful as it is, where a part of it is unknown.
	"jsonencode": first, "yamlencode": first, "nonsensitive": first, "jsondecode": decode, "yamldecode": decode,
	"length": length, "keys": keys, "lookup": lookup, "merge": merge, "coalesce": coalesce, "contains": contains,
	"one":     func(args []value) value { return args[0].first() },
	"alltrue": func(args []value) value { return slices.Min(append(switches(args[0]), yes)).value() },
	"anytrue": func(args []value) value { return slices.Max(append(switches(args[0]), no)).value() },
}

// functions are those of Terraform's that need no file.
var functions = func() map[string]function.Function {
	all := maps.Clone(moving)
	for name, f := range looking {
		all[name] = symbolSafe(name, f)
	}
	for name, implementation := range own {
		all[name] = loose(implementation)
	}
	return all
}()

// unmodelled stands for every other function.
var unmodelled = loose(func([]value) value { return unknown })

var anything = function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true}

// failed is what an implementation returns where Terraform would refuse the call.
var failed value

// loose makes a function that takes anything.
func loose(implementation func([]value) value) function.Function {
	return function.New(&function.Spec{VarParam: &anything, Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if result := implementation(value{cty.TupleVal(args)}.items()); result.Type() != cty.NilType {
				return result.Value, nil
			}
			return cty.NilVal, errFails
		}})
}

// call converts the arguments as HCL does, and calls a function.
func call(f function.Function, args ...value) value {
	expression := &hclsyntax.FunctionCallExpr{}
	for _, arg := range args {
		expression.Args = append(expression.Args, &hclsyntax.LiteralValueExpr{Val: arg.Value})
	}
	if result, problems := expression.Value(&hcl.EvalContext{Functions: map[string]function.Function{"": f}}); !problems.HasErrors() {
		return value{result}
	}
	return failed
}

// symbolSafe keeps a function from looking into a symbol. A string that it would make of one is a new symbol.
func symbolSafe(name string, f function.Function) function.Function {
	makesText := slices.Contains([]string{"chomp", "lower", "replace", "substr", "title", "trim", "trimprefix", "trimspace", "trimsuffix", "upper"}, name)
	return loose(func(args []value) value {
		var words []string
		for _, arg := range args {
			words = append(words, strings.TrimSpace(arg.flat()))
		}
		isKnown := !slices.ContainsFunc(args, func(arg value) bool { return !arg.IsWhollyKnown() })
		switch given := strings.Join(words, ", "); {
		case isKnown && !strings.Contains(given, symbolMark):
			return call(f, args...)
		case isKnown && (name == "lower" || name == "upper"): // Azure's names are the same in any letter case
			return args[0]
		case isKnown && makesText && name != "substr":
			return value{cty.StringVal(symbol(name + "(" + given + ")"))}
		case makesText:
			return value{cty.StringVal(anyText)}
		}
		return unknown
	})
}

func test(holds func(string, string) bool) function.Function {
	return loose(func(args []value) value { return certain(holds(args[0].AsString(), args[1].AsString())).value() })
}

func first(args []value) value { return args[0] }

func to(kind cty.Type) func([]value) value {
	return func(args []value) value {
		if converted, err := convert.Convert(args[0].Value, kind); err == nil {
			return value{converted}
		} else if args[0].isSettled() && args[0].Type().IsPrimitiveType() {
			return failed
		}
		return args[0]
	}
}

func replaceText(args []value) value {
	if pattern := args[1].text(); len(pattern) > 1 && strings.HasPrefix(pattern, "/") && strings.HasSuffix(pattern, "/") {
		return call(stdlib.RegexReplaceFunc, args[0], value{cty.StringVal(pattern[1 : len(pattern)-1])}, args[2])
	}
	return call(stdlib.ReplaceFunc, args...)
}

// decode reads YAML or JSON. What was never really encoded stays as it is.
func decode(args []value) value {
	switch {
	case args[0].IsNull():
		return failed
	case !args[0].IsKnown():
		return unknown
	case args[0].Type() != cty.String:
		return args[0]
	}
	var plain any
	if source := []byte(args[0].text()); json.Unmarshal(source, &plain) == nil || yaml.Unmarshal(source, &plain) == nil {
		return value{fromJSON(plain)}.literal()
	} else if args[0].isSymbolic() {
		return unknown
	}
	return failed
}

// decoded is a document's contents, or absent if there is no document.
func decoded(document value) value {
	if document.IsNull() {
		return absent
	}
	return decode([]value{document}).orUnknown()
}

func length(args []value) value {
	switch v := args[0].literal(); {
	case v.IsNull():
		return failed
	case !v.IsKnown() || v.hasDoubtfulMember():
		return unknown
	case v.Type() == cty.String:
		return call(stdlib.StrlenFunc, v)
	case v.Type().IsSetType():
		return value{v.Length()}
	default:
		return value{cty.NumberIntVal(int64(v.LengthInt()))}
	}
}

func keys(args []value) value {
	if args[0].hasDoubtfulMember() {
		return unknown
	}
	return call(stdlib.KeysFunc, args[0].literal())
}

func lookup(args []value) value {
	found, problems := index(unbox(args[0]), args[1], hcl.Range{})
	switch {
	case !problems.HasErrors():
		return value{found}
	case len(args) > 2 && !unbox(args[0]).IsNull():
		return args[2]
	}
	return failed
}

// merge lets a later argument that is unknown hide everything, since it may replace any member.
func merge(args []value) value {
	merged := attributes{}
	for _, arg := range args {
		if !arg.literal().IsKnown() {
			return unknown
		}
		for key, member := range arg.members() {
			merged[key] = member.Value
		}
	}
	return value{cty.ObjectVal(merged)}
}

func coalesce(args []value) value {
	if i := slices.IndexFunc(args, func(v value) bool { return v.sequence() && !v.IsNull() || v.set() != no }); i >= 0 {
		return args[i]
	}
	return failed
}

func contains(args []value) value {
	if args[0].IsNull() {
		return failed
	}
	answer := no
	for _, item := range args[0].literal().items() {
		answer = max(answer, equal(item, args[1]).on())
	}
	return answer.value()
}

func switches(list value) []truth {
	var all []truth
	for _, item := range list.items() {
		all = append(all, item.on())
	}
	return all
}

// readers are the functions that read a file, from the root module's folder as Terraform does.
func (l *loader) readers() map[string]function.Function {
	return map[string]function.Function{
		"file":         loose(func(args []value) value { return l.contents(args[0]) }),
		"templatefile": loose(func(args []value) value { return l.render(l.contents(args[0]), args[1]) }),
		"fileexists": loose(func(args []value) value {
			path, isInside := l.locate(args[0])
			if !isInside {
				return unknown
			}
			_, err := os.Stat(path)
			return certain(err == nil).value()
		}),
	}
}

// locate gives a file's path, and whether it is in a module's folder.
func (l *loader) locate(name value) (path string, isInside bool) {
	path = filepath.Join(l.root, name.text())
	for dir := range l.folders {
		relative, err := filepath.Rel(dir, path)
		isInside = isInside || err == nil && filepath.IsLocal(relative)
	}
	return path, isInside && name.literal().text() != "" && !filepath.IsAbs(name.text()) && name.text()[0] != '~'
}

// contents reads a file of settings in a module's folder. Any other file may be a key, and is not opened.
func (l *loader) contents(name value) value {
	path, isInside := l.locate(name)
	if !isInside || !text.ContainsAny(strings.ToLower(filepath.Base(path)), ".yaml", ".yml", ".json", ".csv", ".tpl", ".tftpl", ".tmpl") {
		return unknown
	}
	if _, isRead := l.files[path]; !isRead {
		l.files[path] = unknown
		if info, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			l.files[path] = failed
		} else if err == nil && info.Mode().IsRegular() {
			if _, data, err := text.ReadFile(path, sourceLimitMiB); err == nil {
				l.files[path] = value{cty.StringVal(string(data))}
			}
		}
	}
	return l.files[path]
}

func (l *loader) render(template, variables value) value {
	if template.Type() != cty.String {
		return template
	}
	tokens, _ := hclsyntax.LexTemplate([]byte(template.text()), "", hcl.InitialPos) // the parser reports what is wrong
	if !variables.IsKnown() || tooDeep(tokens) {
		return unknown
	}
	parsed, problems := hclsyntax.ParseTemplate([]byte(template.text()), "", hcl.InitialPos)
	if problems.HasErrors() {
		return failed
	}
	makeLenient(parsed)
	all := maps.Clone(functions)
	// Here an encoded value goes into a text, and JSON is YAML too.
	all["jsonencode"], all["yamlencode"] = stdlib.JSONEncodeFunc, unmodelled
	if rendered, problems := parsed.Value(&hcl.EvalContext{Functions: all, Variables: variables.AsValueMap()}); !problems.HasErrors() {
		return value{rendered}
	}
	return unknown
}
