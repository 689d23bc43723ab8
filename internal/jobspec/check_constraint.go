package jobspec

import (
	"regexp"
	"strconv"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"
)

var constraintOperators = []string{
	"=", "==", "is", "!=", "not", "<", "<=", ">", ">=",
	api.ConstraintRegex, api.ConstraintVersion, api.ConstraintSemver,
	api.ConstraintSetContains, api.ConstraintSetContainsAll, api.ConstraintSetContainsAny,
	api.ConstraintAttributeIsSet, api.ConstraintAttributeIsNotSet,
	api.ConstraintDistinctHosts, api.ConstraintDistinctProperty,
}

func (c *checker) checkConstraints(constraints []*api.Constraint, at place) {
	for i, constraint := range constraints {
		at := at.item(i)
		if !c.oneOf(at.field("Operand"), "constraint operator", constraint.Operand, constraintOperators...) {
			continue
		}
		if constraint.LTarget == "" && constraint.Operand != api.ConstraintDistinctHosts {
			c.refuse(at, `the constraint has no attribute; add one, as in attribute = "${attr.kernel.name}"`)
		}
		c.checkConstraintValue(constraint.Operand, constraint.RTarget, at.field("RTarget"))
	}
}

func (c *checker) checkConstraintValue(operator, value string, at place) {
	switch operator {
	case api.ConstraintDistinctHosts:
		if _, err := strconv.ParseBool(value); value != "" && err != nil {
			c.refuse(at, "distinct_hosts must be true or false, not %q", value)
		}
		return
	case api.ConstraintDistinctProperty:
		if limit, err := strconv.Atoi(value); value != "" && (err != nil || limit < 1) {
			c.refuse(at, "the value of distinct_property must be a count of 1 or more, not %q", value)
		}
		return
	case api.ConstraintAttributeIsSet, api.ConstraintAttributeIsNotSet:
		if value != "" {
			c.refuse(at, "operator %q takes no value; remove it", operator)
		}
		return
	}

	switch {
	case value == "":
		c.refuse(at, "operator %q has no value to compare with; add one", operator)
	case operator == api.ConstraintRegex && !c.patternFits(value):
		c.refuse(at, patternTooLarge)
	case leftForRunTime(value):
	case operator == api.ConstraintRegex:
		if _, err := regexp.Compile(value); err != nil {
			c.refuse(at, "invalid regexp %q: %v; use Go's syntax", value, err)
		}
	case operator == api.ConstraintVersion || operator == api.ConstraintSemver:
		if len(value) > MaxPatternLength {
			c.refuse(at, "the version range is longer than %d bytes; shorten it", MaxPatternLength)
		} else if _, err := version.NewConstraint(value); err != nil {
			c.refuse(at, `invalid version range %q; write one such as ">= 1.2, < 2.0"`, value)
		}
	}
}

const patternTooLarge = "the job's regular expressions are too large; shorten them, or lower their counts of repeats"

func (c *checker) patternFits(pattern string) bool {
	if c.patternSize <= MaxPatternSize {
		c.patternSize += max(len(pattern), patternSize(pattern))
	}
	return c.patternSize <= MaxPatternSize
}
