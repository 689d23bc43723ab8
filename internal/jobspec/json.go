package jobspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

type jobWrapper struct{ Job *api.Job }

func parseJSON(filename string, src []byte) (*File, error) {
	if fault := checkJSONLimits(filename, src); fault != nil {
		return nil, Problems{*fault}.Err()
	}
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
	root, _, err := scan.value(reflect.TypeOf(target))
	if err != nil {
		return nil, err
	}
	if wrapped {
		root = root.field("Job")
	}
	return &File{Job: wrapper.Job, name: filename, origin: root, problems: scan.problems}, nil
}

// checkJSONLimits comes before any decoding, in which "{}," can become a struct of a kilobyte.
func checkJSONLimits(filename string, src []byte) *Problem {
	var depth, objects, values, word int
	quoted := false
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
			quoted = c != '\n'
		case c == '{':
			depth, objects = depth+1, objects+1
		case c == '[':
			depth++
		case c == ']' || c == '}':
			depth = max(depth-1, 0)
		case c == ',':
			values, word = values+1, 0
		case c >= '0' && c <= '9':
			word++
		}
		var message string
		switch {
		case depth > MaxNesting:
			message = fmt.Sprintf("values are nested more than %d deep; flatten them", MaxNesting)
		case objects > MaxBlocks:
			message = fmt.Sprintf("the text has more than %d objects; split it", MaxBlocks)
		case values > MaxTokens:
			message = fmt.Sprintf("the text has more than %d values; split it", MaxTokens)
		case word > MaxWordLength:
			message = fmt.Sprintf("a number is longer than %d bytes; put it in quotes", MaxWordLength)
		default:
			continue
		}
		return &Problem{File: filename, Line: lineOf(filename, src, i).Start.Line, Message: message}
	}
	return nil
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
	return errorAt(filename, 0, "not a valid job: %v", err)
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
func (s *jsonScanner) value(t reflect.Type) (at *origin, empty bool, err error) {
	token, err := s.next()
	if err != nil || token == nil {
		return nil, true, err
	}
	at = &origin{line: s.line}
	opening, nested := token.(json.Delim)
	if !nested {
		return at, token == "" || token == false || token == json.Number("0"), nil
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	empty = !s.tokens.More()
	if opening == '[' {
		err = s.items(at, elementType(t))
	} else {
		err = s.members(at, t)
	}
	if err == nil {
		_, err = s.next()
	}
	return at, empty, err
}

func (s *jsonScanner) items(at *origin, t reflect.Type) error {
	for s.tokens.More() {
		item, _, err := s.value(t)
		if err != nil {
			return err
		}
		at.items = append(at.items, item)
	}
	return nil
}

func (s *jsonScanner) members(at *origin, t reflect.Type) error {
	for s.tokens.More() {
		token, err := s.next()
		if err != nil {
			return err
		}
		key, line := fmt.Sprint(token), s.line
		name, memberType, known := jsonMember(t, key)
		member, empty, err := s.value(memberType)
		if err != nil {
			return err
		}
		_, repeated := at.fields[name]
		switch {
		case len(s.problems) > MaxErrors:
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
	s.problems.add(Problem{File: s.filename, Line: line, Message: fmt.Sprintf(format, args...)})
}

// jsonMember finds where encoding/json puts a key. No type in a job renames a field.
func jsonMember(t reflect.Type, key string) (name string, member reflect.Type, known bool) {
	if t.Kind() != reflect.Struct {
		return key, elementType(t), true
	}
	for _, field := range fieldsOf(t) {
		if strings.EqualFold(field.Name, key) && field.inJSON {
			return field.Name, field.Type, true
		}
	}
	return key, anyType, false
}

func jsonKeys(t reflect.Type) []string {
	keys := make([]string, 0, t.NumField())
	for _, field := range fieldsOf(t) {
		if field.inJSON {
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
