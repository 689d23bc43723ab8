package model

// MaxSourceBytes limits a Source, as it is stored.
const MaxSourceBytes = 256 << 10

// Source is the job file that a spec was made from, with its variables. It has the fields of Nomad's submission.
type Source struct {
	Source        string
	Format        string
	VariableFlags map[string]string
	Variables     string
}

// Fits reports whether the source is small enough to be kept.
func (s *Source) Fits() bool { return len(encode(s)) <= MaxSourceBytes }
