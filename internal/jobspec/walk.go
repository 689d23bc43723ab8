package jobspec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"
)

// structField is an exported field, with what its tags say.
type structField struct {
	reflect.StructField
	fullName, hclName, hclKind string
	inJSON                     bool
}

var fieldsByType sync.Map

// fieldsOf remembers its answers, which take most of the time of reading a large job.
func fieldsOf(t reflect.Type) []structField {
	if known, ok := fieldsByType.Load(t); ok {
		return known.([]structField)
	}
	var fields []structField
	for field := range t.Fields() {
		if name, kind, _ := strings.Cut(field.Tag.Get("hcl"), ","); field.IsExported() {
			fields = append(fields, structField{field, t.Name() + "." + field.Name, name, kind, field.Tag.Get("json") != "-"})
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

// A fieldVisitor is given a field's name with its struct's, as in "Task.Leader". It returns false
// to skip what is inside the field.
type fieldVisitor func(name string, value reflect.Value, at place) bool

// walkFields visits every struct field under v.
func walkFields(v reflect.Value, at place, visit fieldVisitor) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			walkFields(v.Elem(), placeOf(v.Interface(), at), visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walkFields(v.Index(i), at.item(i), visit)
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			walkFields(v.MapIndex(key), at.field(key.String()), visit)
		}
	case reflect.Struct:
		for _, field := range fieldsOf(v.Type()) {
			if at, value := at.field(field.Name), v.Field(field.Index[0]); visit(field.fullName, value, at) {
				walkFields(value, at, visit)
			}
		}
	}
}

// placeOf adds the name of a job, group or task to the place where it stands.
func placeOf(part any, at place) place {
	switch p := part.(type) {
	case *api.Job:
		return at.named("job", deref(p.ID))
	case *api.TaskGroup:
		return at.named("group", deref(p.Name))
	case *api.Task:
		return at.named("task", p.Name)
	}
	return at
}
