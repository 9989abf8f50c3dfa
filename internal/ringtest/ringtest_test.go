package ringtest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// verdict records what would have become of a test.
type verdict struct {
	testing.TB
	outcome string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.outcome = "fail: " + fmt.Sprintf(format, args...)
}
func (v *verdict) Skipf(format string, args ...any) {
	v.outcome = "skip: " + fmt.Sprintf(format, args...)
}

func TestSkipsWithTheReasonButFailsInCI(t *testing.T) {
	outcome := func(ci string, reason error) string {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		skipOrFail(v, reason)
		return v.outcome
	}
	assert.Empty(t, outcome("", nil))
	assert.Empty(t, outcome("true", nil))
	assert.Regexp(t, "^skip: .*forbidden", outcome("", errors.New("forbidden")))
	assert.Regexp(t, "^fail: .*forbidden", outcome("true", errors.New("forbidden")))
}
