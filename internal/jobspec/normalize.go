package jobspec

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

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
		for _, field := range fieldsOf(v.Type()) {
			tidy(v.Field(field.Index[0]))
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

// alwaysSet names the fields, and the structs of fields, that the readers of a stored job rely on.
var alwaysSet = map[string]bool{
	"Job.ID": true, "Job.Name": true, "Job.Namespace": true, "Job.Type": true, "Job.ParentID": true, "Job.Priority": true,
	"Job.NodePool": true, "Job.Region": true, "TaskGroup.Name": true, "TaskGroup.Count": true, "TaskGroup.RestartPolicy": true,
	"Task.KillTimeout": true, "Task.RestartPolicy": true, "Task.Resources": true, "Task.LogConfig": true,
	"Resources.CPU": true, "Resources.Cores": true, "Resources.MemoryMB": true, "LogConfig.MaxFiles": true, "LogConfig.MaxFileSizeMB": true,
	"RestartPolicy": true, "ReschedulePolicy": true, "PeriodicConfig": true,
}

// Whole reports whether a stored job still has what Normalize gave it. It is no Check, whose rules
// may have grown since the job was taken.
func Whole(job *api.Job) bool {
	whole := job != nil
	walkFields(reflect.ValueOf(job), place{}, func(name string, value reflect.Value, _ place) bool {
		owner, _, _ := strings.Cut(name, ".")
		whole = whole && !holdsNull(value) && (!isNilPointer(value) || !alwaysSet[name] && !alwaysSet[owner])
		return whole && name != "Job.Reschedule" // only its groups' copies are filled in
	})
	return whole
}

func holdsNull(v reflect.Value) bool {
	if (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Type().Elem().Kind() == reflect.Pointer {
		for _, element := range v.Seq2() {
			if element.IsNil() {
				return true
			}
		}
	}
	return false
}
