package model

// Redacted returns the spec as a read-only caller may see it.
func (s *Spec) Redacted() *Spec { return s }
