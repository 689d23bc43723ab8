package jobspec

import (
	"encoding/json"
	"maps"
	"reflect"

	"github.com/hashicorp/nomad/api"
)

const defaultPriority = 50

// Normalize fills in every default, so that two jobs that mean the same are deeply equal and encode
// alike. Empty lists and maps become nil. Normalizing again changes nothing, even after a trip
// through JSON.
func Normalize(job *api.Job) {
	// Canonicalize panics on nil elements, and makes empty collections of its own.
	tidy(reflect.ValueOf(job))
	replaceZero(&job.Name, deref(job.ID))
	replaceZero(&job.Type, api.JobTypeService)
	replaceZero(&job.Namespace, api.DefaultNamespace)
	replaceZero(&job.Region, api.GlobalRegion)
	replaceZero(&job.NodePool, api.NodePoolDefault)
	replaceZero(&job.Priority, defaultPriority)
	if job.Datacenters == nil {
		job.Datacenters = []string{"*"}
	}
	job.Canonicalize()

	for _, group := range job.TaskGroups {
		if group.Update == nil && *job.Type == api.JobTypeService {
			group.Update = api.DefaultUpdateStrategy()
		}
		for _, task := range group.Tasks {
			// Canonicalize lets a task share its group's policy, so that editing one would edit both.
			task.RestartPolicy = new(*task.RestartPolicy)
		}
	}
	tidy(reflect.ValueOf(job))
}

// tidy drops the nil elements and the empty collections under v.
func tidy(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		tidy(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				tidy(value)
			}
		}
	case reflect.Slice:
		tidySlice(v)
	case reflect.Map:
		tidyMap(v)
	}
}

func tidySlice(v reflect.Value) {
	kept := 0
	for i := range v.Len() {
		if element := v.Index(i); !isNilPointer(element) {
			tidy(element)
			v.Index(kept).Set(element)
			kept++
		}
	}
	if v.SetLen(kept); kept == 0 {
		v.SetZero()
	}
}

func tidyMap(v reflect.Value) {
	if values, ok := v.Interface().(map[string]any); ok {
		v.Set(reflect.ValueOf(tidyFreeForm(values)))
	}
	for key, element := range v.Seq2() {
		switch {
		case isNilPointer(element), element.Kind() == reflect.Slice && element.Len() == 0:
			v.SetMapIndex(key, reflect.Value{})
		case element.Kind() == reflect.Pointer:
			tidy(element)
		}
	}
	if v.Len() == 0 {
		v.SetZero()
	}
}

// tidyFreeForm gives values the types that they have after a trip through JSON, and drops the keys
// that say nothing. Values that JSON cannot hold are left for Check to report.
func tidyFreeForm(values map[string]any) map[string]any {
	plain, err := copyViaJSON(values)
	if err != nil {
		return values
	}
	maps.DeleteFunc(plain, func(_ string, value any) bool {
		list, isList := value.([]any)
		return value == nil || (isList && len(list) == 0)
	})
	return plain
}

func copyViaJSON[T any](value T) (clone T, err error) {
	encoded, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(encoded, &clone)
	}
	return clone, err
}

func isNilPointer(v reflect.Value) bool { return v.Kind() == reflect.Pointer && v.IsNil() }
