package jobdiff

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// block is a struct of a job, reduced to text. The zero block stands for one that is absent.
type block struct {
	fields map[string]value
	// children holds the nested blocks of each kind, in the job's order.
	children map[string][]block
}

type value struct {
	text string
	// unset values are not worth listing when their whole block comes or goes.
	unset bool
}

func (b block) exists() bool { return b.fields != nil }

// skipped lists the fields that a server sets, and those that Diff reports in a place of their own.
var skipped = map[reflect.Type][]string{
	reflect.TypeFor[api.Job](): {
		"ID", "TaskGroups", "Stop", "Stable", "Status", "StatusDescription", "Version", "VersionTag", "SubmitTime", "NomadTokenID",
		"ParentID", "Dispatched", "DispatchIdempotencyToken", "CreateIndex", "ModifyIndex", "JobModifyIndex",
	},
	reflect.TypeFor[api.TaskGroup]():     {"Name", "Tasks"},
	reflect.TypeFor[api.Task]():          {"Name"},
	reflect.TypeFor[api.ScalingPolicy](): {"ID", "Namespace", "Target", "CreateIndex", "ModifyIndex"},
}

func newBlock() block { return block{fields: map[string]value{}, children: map[string][]block{}} }

// blockOf reduces a struct, or a pointer to one, which may be nil.
func blockOf(v reflect.Value) block {
	if v = reflect.Indirect(v); !v.IsValid() {
		return block{}
	}
	b := newBlock()
	for field, content := range v.Fields() {
		switch {
		case !field.IsExported(), slices.Contains(skipped[v.Type()], field.Name):
		case content.Kind() == reflect.String && content.Len() == 0:
		case field.Type == reflect.TypeFor[map[string]any]() && content.Len() > 0:
			freeForm := newBlock()
			for key, element := range content.Seq2() {
				freeForm.add(key.String(), element)
			}
			b.children[field.Name] = []block{freeForm}
		case content.Kind() == reflect.Slice && isStruct(field.Type.Elem()):
			for _, element := range content.Seq2() {
				b.add(singular(field.Name), element)
			}
		default:
			b.add(field.Name, content)
			if scalar, ok := b.fields[field.Name]; ok && content.IsZero() {
				b.fields[field.Name] = value{text: scalar.text, unset: true}
			}
		}
	}
	return b
}

// add records v under name. The elements of a map or list get names such as Env[KEY] and args[0].
func (b block) add(name string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Pointer, reflect.Interface:
		b.add(name, v.Elem())
	case reflect.Struct:
		b.children[name] = append(b.children[name], blockOf(v))
	case reflect.Map, reflect.Slice:
		if data, ok := v.Interface().([]byte); ok && len(data) > 0 {
			b.fields[name] = value{text: base64.StdEncoding.EncodeToString(data)}
			return
		}
		for key, element := range v.Seq2() {
			b.add(fmt.Sprintf("%s[%v]", name, key), element)
		}
	case reflect.Float32, reflect.Float64:
		b.fields[name] = value{text: strconv.FormatFloat(v.Float(), 'f', -1, 64)}
	default:
		text := fmt.Sprint(v.Interface())
		b.fields[name] = value{text: text, unset: text == "" && !strings.HasSuffix(name, "]")}
	}
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && isStruct(t.Elem())
}

// singular names one element of a list such as Constraints or Affinities.
func singular(plural string) string {
	if stem, ok := strings.CutSuffix(plural, "ies"); ok {
		return stem + "y"
	}
	return strings.TrimSuffix(plural, "s")
}

// label returns the field that tells a block from others of its kind, if it has one.
func (b block) label() (name, text string) {
	for _, name := range []string{"Name", "Label", "DestPath", "GetterSource", "LTarget"} {
		if text := b.fields[name].text; text != "" {
			return name, text
		}
	}
	return "", ""
}
