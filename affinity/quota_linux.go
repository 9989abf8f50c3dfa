package affinity

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroup is the process's place in the hierarchy that has the cpu controller.
type cgroup struct {
	path string
	v1   bool
}

// readQuota returns the tightest CPU quota of the process's cgroup and its visible ancestors, in
// CPUs, or 0 if there is none.
func readQuota(root fs.FS) (float64, error) {
	group := findCgroup(readText(root, "proc/self/cgroup"))
	var tightest float64
	for _, dir := range group.directories(readText(root, "proc/self/mountinfo")) {
		quota, err := group.quotaIn(root, dir)
		if err != nil {
			return 0, err
		}
		if quota > 0 && (tightest == 0 || quota < tightest) {
			tightest = quota
		}
	}
	return tightest, nil
}

// findCgroup reads lines of the form "id:controllers:path". On a host with both versions, the cpu
// controller is in version 2 only if no version 1 hierarchy has it.
func findCgroup(memberships string) cgroup {
	var unified cgroup
	for line := range strings.SplitSeq(memberships, "\n") {
		fields := strings.SplitN(line, ":", 3)
		switch {
		case len(fields) < 3:
		case hasCPUController(fields[1]):
			return cgroup{path: fields[2], v1: true}
		case fields[0] == "0":
			unified.path = fields[2]
		}
	}
	return unified
}

func hasCPUController(list string) bool { return slices.Contains(strings.Split(list, ","), "cpu") }

// unescapeMount undoes the escapes in a path of mountinfo.
var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// directories returns where the cgroup and its ancestors are mounted, relative to the root
// directory. A container's mount often shows only a subtree of the hierarchy.
func (c cgroup) directories(mountinfo string) []string {
	var dirs []string
	for line := range strings.SplitSeq(mountinfo, "\n") {
		// A line is "id parent device subtree mountpoint options... - type source options".
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Split(before, " "), strings.Split(after, " ")
		if len(mount) < 5 || len(filesystem) < 3 || !c.isHierarchy(filesystem[0], filesystem[2]) {
			continue
		}
		subtree := strings.TrimSuffix(unescapeMount(mount[3]), "/")
		below, inside := strings.CutPrefix(c.path+"/", subtree+"/")
		steps := strings.FieldsFunc(below, func(r rune) bool { return r == '/' })
		// A path has ".." when the process is outside the root of its cgroup namespace.
		if !inside || slices.Contains(steps, "..") {
			continue
		}
		dir := path.Join(".", unescapeMount(mount[4]))
		dirs = append(dirs, dir)
		for _, step := range steps {
			dir = path.Join(dir, step)
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (c cgroup) isHierarchy(filesystemType, options string) bool {
	if c.v1 {
		return filesystemType == "cgroup" && hasCPUController(options)
	}
	return filesystemType == "cgroup2"
}

// quotaIn returns the quota that one directory sets, in CPUs, or 0 if it sets none.
func (c cgroup) quotaIn(root fs.FS, dir string) (float64, error) {
	var quota, period string
	if c.v1 {
		quota = readText(root, path.Join(dir, "cpu.cfs_quota_us"))
		period = readText(root, path.Join(dir, "cpu.cfs_period_us"))
	} else {
		quota, period, _ = strings.Cut(readText(root, path.Join(dir, "cpu.max")), " ")
	}
	if quota == "" || quota == "max" || quota == "-1" {
		return 0, nil
	}
	q, errQuota := strconv.ParseUint(quota, 10, 64)
	p, errPeriod := strconv.ParseUint(period, 10, 64)
	if errQuota != nil || errPeriod != nil || p == 0 {
		return 0, fmt.Errorf("affinity: /%s: malformed CPU quota %q with period %q", dir, quota, period)
	}
	return float64(q) / float64(p), nil
}
