package admin

import "context"

// Cluster manages the cluster as a whole.
type Cluster interface {
	Members
	ClusterName() string
	SetClusterName(ctx context.Context, name string) error
}
