package temporary_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// slowConn sends 256 KiB in a second.
type slowConn struct{ net.Conn }

func (c slowConn) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)>>10) * time.Second / 256)
	return c.Conn.Write(p)
}

func sendSlowly(s *settings.Settings) {
	dial := s.Cluster.Dial
	s.Cluster.Dial = func(ctx context.Context, to, address string) (net.Conn, error) {
		conn, err := dial(ctx, to, address)
		if err != nil {
			return nil, err
		}
		return slowConn{conn}, nil
	}
}

func TestImportThatIsSlowToReachTheLeaderGetsPastABusyNode(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		_, _, home, other := startCluster(t)
		other.Options = append(other.Options, sendSlowly)
		other.Restart()
		o := connect(t, home)
		o.uncommitted("amq.direct")

		file := fmt.Sprintf(`{"policies":[{"name":"short","pattern":"^amq","definition":{"max-length":1}}],
			"parameters":[{"component":"tool","name":"large","value":"%s"}]}`, strings.Repeat("x", 600<<10))
		imported := make(chan error, 1)
		go func() {
			_, err := other.Admin().Import(t.Context(), "/", []byte(file), false)
			imported <- err
		}()
		for len(imported) == 0 {
			o.delete(o.declare())
			time.Sleep(40 * time.Millisecond)
		}
		brokertest.Must(t, <-imported)
	})
}

func TestQueuesThatComeAndGoDuringACommitAreCounted(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		var counts *meter.Node
		n := brokertest.Start(t, func(s *settings.Settings) { counts = s.Meter })
		o := connect(t, n)
		o.delete(o.uncommitted("amq.direct"))
		ch := n.Channel()
		_, err := ch.QueueDeclare("shared", false, true, false, false, nil)
		brokertest.Must(t, err)
		_, err = ch.Consume("shared", "last", true, false, false, false, nil)
		brokertest.Must(t, err)

		// The node now waits for its disk, to delete the queue that has lost its last consumer.
		committing, resume := make(chan bool, 1), make(chan struct{})
		noteCommit := sync.OnceFunc(func() { committing <- true })
		n.Disk.Inject(func(op crashdisk.Op, path string) error {
			if writesTopology(op, path) {
				noteCommit()
				<-resume
			}
			return nil
		})
		func() {
			defer close(resume)
			brokertest.Must(t, ch.Cancel("last", true))
			brokertest.Receive(t, committing)
			for range 5 {
				o.delete(o.declare())
			}
		}()
		brokertest.Eventually(t, "every queue is counted as created and as deleted", func() bool {
			declared := counts.QueuesDeclared.Load()
			return counts.QueuesCreated.Load() == declared && counts.QueuesDeleted.Load() == declared
		})
	})
}
