// Package manifest reads Kubernetes manifests, and lays them over a snapshot as if they had been applied.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

	"aksdoctor/internal/text"
)

// LimitMiB bounds all the manifests of one run together.
const LimitMiB = 32

// Place is where a document starts.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// reader gathers a Set from files.
type reader struct {
	*Set
	// namespace is for objects that name none, and left is how many more bytes may be read.
	namespace string
	left      int64
}

// Read reads files, folders and, for "-", stdin. An object that names no namespace gets the given one.
func Read(paths []string, stdin io.Reader, namespace string) (*Set, error) {
	r := &reader{Set: newSet(), namespace: namespace, left: LimitMiB << 20}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = r.stream("stdin", stdin, false)
		} else {
			err = r.walk(path)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(r.Places)+len(r.Ignored) == 0 {
		return nil, fmt.Errorf("-f found no Kubernetes object in %s; if a command made it, check that the command succeeded", text.Brief(paths))
	}
	return r.Set, nil
}

func (r *reader) walk(root string) error {
	info, err := os.Stat(root)
	if err != nil {
		return fmt.Errorf("cannot read the manifests (%w); pass -f a file, a folder, or - for stdin", err)
	} else if !info.IsDir() {
		return r.file(root, false)
	}
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		isHidden := path != "." && strings.HasPrefix(filepath.Base(path), ".")
		switch {
		case err != nil:
			return fmt.Errorf("cannot read all of %s (%w); check who may read it", root, err)
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case isHidden || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		return r.file(filepath.Join(root, path), true)
	})
}

func (r *reader) file(path string, isInFolder bool) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the manifests (%w); check who may read them", err)
	}
	defer file.Close()
	return r.stream(path, file, isInFolder)
}

var separator = regexp.MustCompile(`(?m)^---(?:[ \t\r]|$)`)

// stream reads the documents of one file. A folder may hold files that are no manifests, such as a chart's values.
func (r *reader) stream(name string, from io.Reader, isInFolder bool) error {
	content, err := io.ReadAll(io.LimitReader(text.Decode(from), r.left+1))
	if r.left -= int64(len(content)); err != nil {
		return fmt.Errorf("cannot read %s (%w); check that it is a file", name, err)
	} else if r.left < 0 {
		return fmt.Errorf("with %s, the manifests are larger than the limit of %d MiB; pass only those that change", name, LimitMiB)
	}
	at := Place{name, 1}
	for _, document := range separator.Split(string(content), -1) {
		if err := r.document([]byte(document), at, isInFolder); err != nil {
			return err
		}
		at.Line += strings.Count(document, "\n")
	}
	return nil
}

var (
	preamble  = regexp.MustCompile(`^(?:\s*#[^\n]*)*\s*`)
	jsonStart = regexp.MustCompile(`^\s*\{\s*"`)
	lineInErr = regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: (?:line (\d+): )?`)
)

// document reads one YAML document, or any number of JSON values, as kubectl does.
func (r *reader) document(source []byte, at Place, isInFolder bool) error {
	skipped := preamble.Find(source)
	source, at.Line = source[bytes.LastIndexByte(skipped, '\n')+1:], at.Line+bytes.Count(skipped, []byte("\n"))
	converted, isJSON := source, jsonStart.Match(source)
	var err error
	if !isJSON {
		converted, err = k8syaml.YAMLToJSON(source)
	}
	if err != nil {
		if found := lineInErr.FindStringSubmatch(err.Error()); found != nil && found[1] != "" {
			line, _ := strconv.Atoi(found[1])
			at.Line += line - 1
		}
		return broken(at, source, lineInErr.ReplaceAllString(err.Error(), ""))
	}
	decoder := json.NewDecoder(bytes.NewReader(converted))
	for start := 0; ; start = int(decoder.InputOffset()) {
		var object json.RawMessage
		err := decoder.Decode(&object)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at.Line += bytes.Count(converted[start:max(start, min(int(syntax.Offset), len(converted)))], []byte("\n"))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return broken(at, source, err.Error())
		}
		own := source
		if isJSON {
			at.Line += bytes.Count(converted[start:int(decoder.InputOffset())-len(object)], []byte("\n"))
			own = object
		}
		if err := r.value(object, own, at, isInFolder); err != nil {
			return err
		}
		at.Line += bytes.Count(object, []byte("\n"))
	}
}

// value takes an object, or each item of a list.
func (r *reader) value(object json.RawMessage, source []byte, at Place, isInFolder bool) error {
	var head struct {
		APIVersion, Kind string
		Items            []json.RawMessage
	}
	err := json.Unmarshal(object, &head)
	switch {
	case string(object) == "null" || head.APIVersion+head.Kind == "" && isInFolder:
		return nil
	case head.APIVersion == "" || head.Kind == "":
		return broken(at, source, "it is no Kubernetes object, since it lacks apiVersion or kind")
	case err != nil || !strings.HasSuffix(head.Kind, "List") || head.Items == nil:
		return r.object(head.APIVersion, head.Kind, object, at)
	}

	var list struct{ Items []yaml.Node }
	_ = yaml.Unmarshal(source, &list) // without the items' own lines, the list's will do
	for i, item := range head.Items {
		own := at
		if i < len(list.Items) {
			own.Line += list.Items[i].Line - 1
		}
		if err := r.value(item, nil, own, false); err != nil {
			return err
		}
	}
	return nil
}

func broken(at Place, source []byte, problem string) error {
	next := "correct it there"
	if bytes.Contains(source, []byte("{{")) {
		next = "if it is a chart's template, run: helm template CHART | aksdoctor check -f -"
	}
	// The parser quotes a key that it cannot take together with its value, which may be a Secret's.
	problem, _, _ = strings.Cut(problem, ", key: ")
	problem, _, _ = strings.Cut(problem, ": map[")
	return fmt.Errorf("%s: %s; %s", at, text.Redact(problem), next)
}
