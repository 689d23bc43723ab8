package jobspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

type jobWrapper struct{ Job *api.Job }

func parseJSON(filename string, src []byte) (*File, error) {
	var top map[string]json.RawMessage
	if err := json.Unmarshal(src, &top); err != nil {
		return nil, jsonError(filename, src, err)
	}
	wrapped := false
	for key := range top {
		wrapped = wrapped || strings.EqualFold(key, "Job")
	}

	wrapper := jobWrapper{Job: &api.Job{}}
	var target any = wrapper.Job
	if wrapped {
		target = &wrapper
	}
	if err := json.Unmarshal(src, target); err != nil {
		return nil, jsonError(filename, src, err)
	}
	if wrapper.Job == nil {
		return nil, errorAt(filename, 1, `"Job" is null; put the job there`)
	}

	scan := jsonScanner{filename: filename, src: src, tokens: json.NewDecoder(bytes.NewReader(src)), line: 1}
	scan.tokens.UseNumber()
	root, _, err := scan.value(reflect.TypeOf(target), 0)
	if err != nil {
		return nil, err
	}
	if wrapped {
		root = root.field("Job")
	}
	return &File{Job: wrapper.Job, name: filename, origin: root, problems: scan.problems}, nil
}

func jsonError(filename string, src []byte, err error) error {
	lineAt := func(offset int64) int { return 1 + bytes.Count(src[:max(offset-1, 0)], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errorAt(filename, lineAt(syntax.Offset), "not valid JSON: %v", syntax)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field
		if field == "" {
			field = "a job"
		}
		return errorAt(filename, lineAt(mismatch.Offset), "%s must be %s, not this %s", field, describeJSON(mismatch.Type), mismatch.Value)
	}
	return fmt.Errorf("%s: not a valid job: %w", filename, err)
}

func describeJSON(t reflect.Type) string {
	if t == reflect.TypeFor[time.Duration]() {
		return "a whole number of nanoseconds (5000000000 for 5 s)"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a whole number in range"
	}
}

// jsonScanner reads valid JSON a second time, for what encoding/json does not tell: the line of
// each value, and the keys that it dropped.
type jsonScanner struct {
	filename string
	src      []byte
	tokens   *json.Decoder
	offset   int64
	line     int
	problems Problems
}

var anyType = reflect.TypeFor[any]()

func (s *jsonScanner) next() (json.Token, error) {
	token, err := s.tokens.Token()
	end := s.tokens.InputOffset()
	s.line += bytes.Count(s.src[s.offset:end], []byte("\n"))
	s.offset = end
	return token, err
}

// value scans one value of type t. The origin of null is nil.
func (s *jsonScanner) value(t reflect.Type, depth int) (at *origin, empty bool, err error) {
	token, err := s.next()
	if err != nil || token == nil {
		return nil, true, err
	}
	at = &origin{line: s.line}
	opening, nested := token.(json.Delim)
	if !nested {
		return at, token == "" || token == false || token == json.Number("0"), nil
	}
	if depth >= MaxNesting {
		return nil, false, errorAt(s.filename, s.line, "values are nested more than %d deep; flatten them", MaxNesting)
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	empty = !s.tokens.More()
	if opening == '[' {
		err = s.items(at, elementType(t), depth+1)
	} else {
		err = s.members(at, t, depth+1)
	}
	if err == nil {
		_, err = s.next()
	}
	return at, empty, err
}

func (s *jsonScanner) items(at *origin, t reflect.Type, depth int) error {
	for s.tokens.More() {
		item, _, err := s.value(t, depth)
		if err != nil {
			return err
		}
		at.items = append(at.items, item)
	}
	return nil
}

func (s *jsonScanner) members(at *origin, t reflect.Type, depth int) error {
	for s.tokens.More() {
		token, err := s.next()
		if err != nil {
			return err
		}
		key, line := fmt.Sprint(token), s.line
		name, memberType, known := jsonMember(t, key)
		member, empty, err := s.value(memberType, depth)
		if err != nil {
			return err
		}
		_, repeated := at.fields[name]
		switch {
		case repeated:
			s.refuse(line, "key %q is given twice; keep one", key)
		case !known && !empty:
			// Other versions of Nomad print keys of their own. An empty one asks for nothing.
			s.refuse(line, "unknown key %q; %s", key, suggest(key, jsonKeys(t), "check it against Nomad's JSON job format, or remove it"))
		}
		at.set(name, member)
	}
	return nil
}

func (s *jsonScanner) refuse(line int, format string, args ...any) {
	s.problems = append(s.problems, Problem{File: s.filename, Line: line, Message: fmt.Sprintf(format, args...)})
}

// jsonMember finds where encoding/json puts a key. No type in a job renames a field.
func jsonMember(t reflect.Type, key string) (name string, member reflect.Type, known bool) {
	if t.Kind() != reflect.Struct {
		return key, elementType(t), true
	}
	field, ok := t.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, key) })
	if !ok || !slices.Contains(jsonKeys(t), field.Name) {
		return key, anyType, false
	}
	return field.Name, field.Type, true
}

func jsonKeys(t reflect.Type) []string {
	keys := make([]string, 0, t.NumField())
	for field := range t.Fields() {
		if field.IsExported() && field.Tag.Get("json") != "-" {
			keys = append(keys, field.Name)
		}
	}
	return keys
}

func elementType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		return t.Elem()
	}
	return anyType
}
