// Package config reads the optional YAML configuration.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/text"
)

// ProjectFile is looked for in the working folder and its parents.
const ProjectFile = ".aksdoctor.yaml"

const limitMiB = 1

// Config is what a person would otherwise repeat as flags.
type Config struct {
	Exposure   string          `json:"exposure"`
	OutboundIP string          `json:"outboundIP"`
	Ignore     []doctor.Ignore `json:"ignore"`
	// History, if false, keeps no snapshots in the state folder.
	History *bool `json:"history"`
}

var keys = []string{"exposure", "outboundIP", "history", "ignore", "check", "resource", "reason"}

// Load reads the named file, or else the project's over the user's. Their ignores add up.
func Load(named string, checkIDs []string) (Config, error) {
	if named != "" {
		return read(named, checkIDs)
	}
	var merged Config
	for _, path := range []string{projectFile(), userFile()} {
		config, err := read(path, checkIDs)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Config{}, err
		}
		merged = Config{cmp.Or(merged.Exposure, config.Exposure), cmp.Or(merged.OutboundIP, config.OutboundIP), append(merged.Ignore, config.Ignore...),
			cmp.Or(config.History, merged.History)} // what is stored on a machine is for its user to say
	}
	return merged, nil
}

func projectFile() string {
	dir, _ := os.Getwd() // with no working folder there is no project
	for ; ; dir = filepath.Dir(dir) {
		for _, name := range []string{ProjectFile, ".aksdoctor.yml"} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil || dir == filepath.Dir(dir) {
			return ""
		}
	}
}

func userFile() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "aksdoctor", "config.yaml")
}

var unknownKey, yamlProblem = regexp.MustCompile(`unknown field "(.*)"`), regexp.MustCompile(`yaml: (?s:.*)`)

const example = "  exposure: private\n  outboundIP: pip-egress\n  ignore:\n    - {check: ingress-tls-invalid, resource: staging/*, reason: self-signed}"

func hasSecondDocument(data []byte) bool {
	documents := yamlv3.NewDecoder(bytes.NewReader(data))
	var first, next any
	err := documents.Decode(&first)
	for err == nil {
		if err = documents.Decode(&next); next != nil || err != nil && !errors.Is(err, io.EOF) {
			return true
		}
	}
	return false
}

func read(path string, checkIDs []string) (Config, error) {
	_, data, err := text.ReadFile(path, limitMiB)
	if err != nil {
		return Config{}, fmt.Errorf("cannot read the configuration (%w); check its path", err)
	}
	if hasSecondDocument(data) {
		return Config{}, fmt.Errorf("%s has a second YAML document, which would not be read; remove the --- between them", path)
	}
	var config Config
	if err := yaml.UnmarshalStrict(data, &config); err != nil {
		if key := unknownKey.FindStringSubmatch(err.Error()); key != nil {
			return Config{}, fmt.Errorf("%s has the unknown key %q.%s The keys are exposure, outboundIP, history and ignore, whose entries have check, resource and reason",
				path, key[1], text.Suggest(key[1], keys))
		}
		problem := cmp.Or(yamlProblem.FindString(err.Error()), "a value has the wrong form")
		return Config{}, fmt.Errorf("%s is not valid (%s); write it like this:\n%s", path, text.Line(problem), example)
	}
	if config.Exposure, err = Exposure(config.Exposure); err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	config.OutboundIP = strings.TrimSpace(config.OutboundIP)
	for i, ignore := range config.Ignore {
		if config.Ignore[i].Check, err = CheckID(ignore.Check, checkIDs); err != nil {
			return Config{}, fmt.Errorf("%s: ignore entry %d: %w", path, i+1, err)
		}
		if strings.TrimSpace(ignore.Reason) == "" {
			return Config{}, fmt.Errorf("%s: ignore entry %d has no reason; add one, for whoever is on call next", path, i+1)
		}
	}
	return config, nil
}

// Exposure checks a value of the exposure setting, and returns it in lower case.
func Exposure(value string) (string, error) {
	lower := strings.ToLower(strings.TrimSpace(value))
	if !slices.Contains([]string{"", "private", "public"}, lower) {
		return "", fmt.Errorf("exposure %q is not known; use private or public", value)
	}
	return lower, nil
}

// CheckID checks the ID of a check, and returns it in lower case.
func CheckID(id string, known []string) (string, error) {
	lower := strings.ToLower(strings.TrimSpace(id))
	if !slices.Contains(known, lower) {
		return "", fmt.Errorf("there is no check %q.%s To list them, run: aksdoctor explain", id, text.Suggest(id, known))
	}
	return lower, nil
}
