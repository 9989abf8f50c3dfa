package affinity

import (
	"testing"
	"testing/fstest"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tree maps the names of files to their contents.
type tree map[string]string

func (files tree) fs() fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

const (
	mountV2  = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
	mountsV1 = "31 23 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
		"32 23 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
		"33 23 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"
)

func TestTopologyFromSysfs(t *testing.T) {
	root := tree{
		"sys/devices/system/node/online":                            "0,2-3",
		"sys/devices/system/node/node0/cpulist":                     "0-1,4-5",
		"sys/devices/system/node/node2/cpulist":                     "2-3,6-7",
		"sys/devices/system/node/node3/cpulist":                     "", // memory only
		"sys/devices/system/cpu/cpu1/topology/thread_siblings_list": "1,5",
		"sys/devices/system/cpu/cpu5/topology/thread_siblings_list": "1,5",
		"sys/devices/system/cpu/cpu6/topology/thread_siblings_list": "2,6",
		"proc/self/cgroup":      "0::/",
		"proc/self/mountinfo":   mountV2,
		"sys/fs/cgroup/cpu.max": "50000 100000",
	}
	got, err := readTopology(root.fs(), []int{1, 5, 6}, &cpuid.CPUInfo{})
	require.NoError(t, err)
	assert.Equal(t, Topology{CPUs: []CPU{{1, 1, 0}, {5, 1, 0}, {6, 2, 2}}, Quota: 0.5}, got)
}

func TestTopologyWithoutSysfs(t *testing.T) {
	processor := cpuid.CPUInfo{ThreadsPerCore: 2, LogicalCores: 8, CacheLine: 64}
	processor.Cache.L1D, processor.Cache.L2, processor.Cache.L3 = 48<<10, 2<<20, -1
	got, err := readTopology(tree{}.fs(), []int{0, 1, 4}, &processor)
	require.NoError(t, err)
	assert.Equal(t, Topology{
		CPUs:  []CPU{{0, 0, 0}, {1, 1, 0}, {4, 0, 0}},
		Cache: Cache{Line: 64, L1Data: 48 << 10, L2: 2 << 20},
	}, got)

	got, err = readTopology(tree{}.fs(), []int{0, 4}, &cpuid.CPUInfo{})
	require.NoError(t, err)
	assert.Equal(t, []CPU{{0, 0, 0}, {4, 4, 0}}, got.CPUs, "an unknown processor has a core for each CPU")
}

func TestMalformedFilesAreNamed(t *testing.T) {
	for want, root := range map[string]tree{
		"/sys/devices/system/node/online": {"sys/devices/system/node/online": "many"},
		"thread_siblings_list":            {"sys/devices/system/cpu/cpu0/topology/thread_siblings_list": "1-0"},
		"/sys/fs/cgroup: malformed":       {"proc/self/cgroup": "0::/", "proc/self/mountinfo": mountV2, "sys/fs/cgroup/cpu.max": "1000 0"},
	} {
		_, err := readTopology(root.fs(), []int{0}, &cpuid.CPUInfo{})
		assert.ErrorContains(t, err, want)
	}
}

func TestQuota(t *testing.T) {
	for name, test := range map[string]struct {
		cgroup, mounts string
		files          tree
		want           float64
	}{
		"v2 unlimited": {"0::/", mountV2, tree{"sys/fs/cgroup/cpu.max": "max 100000"}, 0},
		"v2 tightest ancestor": {"0::/pods/a:b/app", mountV2, tree{
			"sys/fs/cgroup/pods/cpu.max":         "800000 100000",
			"sys/fs/cgroup/pods/a:b/cpu.max":     "75000 50000",
			"sys/fs/cgroup/pods/a:b/app/cpu.max": "400000 100000",
			"sys/fs/cgroup/pods/other/cpu.max":   "1000 100000",
		}, 1.5},
		"v2 outside its namespace": {"0::/../other", mountV2, tree{"sys/fs/cgroup/cpu.max": "100000 100000"}, 0},
		"v1 nested, beside v2": {"0::/\n3:cpuset:/x\n2:cpu,cpuacct:/a/b", mountsV1, tree{
			"sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us":    "250000",
			"sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us":   "100000",
			"sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_quota_us":  "-1",
			"sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_period_us": "100000",
		}, 2.5},
		"v1 subtree mounted in a container": {"1:cpu:/docker/abc", `40 30 0:28 /docker/abc /my\040groups ro - cgroup cgroup rw,cpu`, tree{
			"my groups/cpu.cfs_quota_us":  "200000",
			"my groups/cpu.cfs_period_us": "100000",
		}, 2},
		"a mount of another subtree": {"0::/abcd", "40 30 0:28 /abc /cg ro - cgroup2 cgroup2 rw", tree{"cg/cpu.max": "100000 100000"}, 0},
		"not mounted":                {"0::/", "22 1 8:1 / / rw - ext4 /dev/sda1 rw", tree{"cpu.max": "100000 100000"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			test.files["proc/self/cgroup"], test.files["proc/self/mountinfo"] = test.cgroup, test.mounts
			got, err := readQuota(test.files.fs())
			require.NoError(t, err)
			assert.Equal(t, test.want, got)
		})
	}
}
