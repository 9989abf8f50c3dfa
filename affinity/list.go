package affinity

import (
	"fmt"
	"strconv"
	"strings"
)

// maxCPUs is above the most that Linux can be configured for, 8192.
const maxCPUs = 1 << 14

// parseList reads the kernel's notation for a set of CPUs, such as "0-3,8".
func parseList(list string) ([]int, error) {
	var ids []int
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || first > last || last >= maxCPUs {
			return nil, fmt.Errorf("%q is not a list of CPUs", list)
		}
		for id := first; id <= last; id++ {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// formatList writes ascending ids in the notation that parseList reads.
func formatList(ids []int) string {
	var parts []string
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[0]+run {
			run++
		}
		part := strconv.Itoa(ids[0])
		if run > 1 {
			part += "-" + strconv.Itoa(ids[run-1])
		}
		parts, ids = append(parts, part), ids[run:]
	}
	return strings.Join(parts, ",")
}
