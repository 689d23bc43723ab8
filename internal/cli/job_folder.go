package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdfast/internal/jobspec"
)

var jobFileSuffixes = []string{".nomad", ".hcl", ".json"}

// folderJob is a checked job file of a folder.
type folderJob struct {
	jobSource
	path     string
	job      object
	problems jobspec.Problems
}

// readJobFolder returns the folder's jobs only if there are some and all are sound. It also names what it has passed over.
func (in *invocation) readJobFolder(dir string) (jobs []folderJob, ignored []string, err error) {
	paths, ignored, err := listJobFiles(dir, in.flags.StringSlice("var-file"))
	if err != nil {
		return nil, nil, err
	} else if len(paths) == 0 {
		return nil, ignored, fmt.Errorf("it holds no job file (*%s); to stop every job, name them to `holdfast job stop`", strings.Join(jobFileSuffixes, ", *"))
	}
	inputs, firstIn := in.jobInputs(), map[object]string{}
	var faults []error
	for _, path := range paths {
		job, err := in.readFolderJob(inputs, path)
		if earlier, taken := firstIn[job.job]; err == nil && taken {
			err = fmt.Errorf("%s: job %q is in %s too; remove one, or give it another ID", path, job.job.id, earlier)
		}
		if err == nil {
			jobs, firstIn[job.job] = append(jobs, job), path
		} else if !slices.ContainsFunc(faults, func(told error) bool { return told.Error() == err.Error() }) { // as one of a variable file would be
			faults = append(faults, err)
		}
	}
	if unused := inputs.Unused(); len(faults) == 0 && len(unused) > 0 {
		faults = append(faults, fmt.Errorf("no job file declares the variable %s; correct the name, or leave it out", shellWords(unused)))
	}
	return jobs, ignored, errors.Join(faults...)
}

func (in *invocation) readFolderJob(inputs *jobspec.Inputs, path string) (folderJob, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return folderJob{}, fmt.Errorf("%s: it is not a plain file; move it out of the folder", path)
	}
	text, err := jobspec.ReadFile(path)
	if err != nil {
		return folderJob{}, err
	}
	file, err := inputs.Parse(path, text)
	if err == nil {
		err = in.applyNamespace(file.Job)
	}
	if err != nil {
		return folderJob{}, err
	}
	problems := file.Check()
	return folderJob{jobSource{file, inputs.Submission(file)}, path, jobOfFile(file), problems}, problems.Err()
}

// listJobFiles goes by name. Hidden files, which include editors' lock files, are not even mentioned.
func listJobFiles(dir string, varFiles []string) (paths, ignored []string, err error) {
	entries, err := os.ReadDir(dir)
	if info, statErr := os.Stat(dir); statErr == nil && !info.IsDir() {
		return nil, nil, errors.New("it is not a folder; use `holdfast job run` for one file")
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, statErr := os.Stat(path) // a broken link is reported when it is read
		isVarFile := statErr == nil && slices.ContainsFunc(varFiles, func(varFile string) bool {
			other, err := os.Stat(varFile)
			return err == nil && os.SameFile(info, other)
		})
		switch {
		case strings.HasPrefix(entry.Name(), "."), isVarFile:
		case statErr == nil && info.IsDir(), !slices.Contains(jobFileSuffixes, strings.ToLower(filepath.Ext(path))):
			ignored = append(ignored, entry.Name())
		default:
			paths = append(paths, path)
		}
	}
	return paths, ignored, err
}
