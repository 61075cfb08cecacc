package host_test

import (
	"testing"
	"testing/fstest"

	"github.com/warrenmq/warren/internal/host"
)

func TestContainerLimitsLowerTheMemory(t *testing.T) {
	const physical = 8000
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no control groups":  {nil, physical},
		"v2 without a limit": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, physical},
		"v2 container":       {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "512\n"}, 512},
		"v2 limit on a parent slice": {map[string]string{
			"proc/self/cgroup": "0::/a.slice/b.service\n", "sys/fs/cgroup/a.slice/b.service/memory.max": "4000\n", "sys/fs/cgroup/a.slice/memory.high": "900\n",
		}, 900},
		"v1 container whose group is the mount": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/abc\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "700\n",
		}, 700},
		"v1 without a limit": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, physical},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := host.LimitedMemory(root, physical); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
