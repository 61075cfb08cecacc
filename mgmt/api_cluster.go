package mgmt

import "github.com/warrenmq/warren/broker/admin"

// A change of members is answered once it is agreed. GET cluster shows the rest.
func clusterRoutes() []route {
	return []route{
		get("cluster", monitoring, showCluster, "Show the nodes, and the members and leader of each shard").returns(admin.ClusterStatus{}),
		putJSON("cluster/nodes/{node}", administrator, addNode, "Admit a node").answers(204),
		remove("cluster/nodes/{node}", administrator, removeNode, "Move a node's replicas away and forget it").takes("force"),
		put("cluster/nodes/{node}/drained", administrator, drainNode(true), "Move clients and leaders off a node").answers(204),
		remove("cluster/nodes/{node}/drained", administrator, drainNode(false), "Put a drained node back in service"),
		post("cluster/rebalance", administrator, rebalance, "Spread replicas and leaders evenly"),
		post("rebalance/queues", administrator, rebalance, "Spread replicas and leaders evenly, under RabbitMQ's name"),
		get("cluster-name", management, showClusterName, "Show the cluster's name").returns(clusterName{}),
		putJSON("cluster-name", administrator, setClusterName, "Rename the cluster").answers(204),
	}
}

type newNode struct {
	Address string `json:"address"`
}

func showCluster(c *call) (any, error) { return c.service.ClusterStatus(c.ctx), nil }

func addNode(c *call, body newNode) (any, error) {
	return done(c.service.AddNode(c.ctx, c.param("node"), body.Address))
}

func removeNode(c *call) (any, error) {
	return done(c.service.RemoveNode(c.ctx, c.param("node"), c.flag("force")))
}

func drainNode(drained bool) handler {
	return func(c *call) (any, error) { return done(c.service.DrainNode(c.ctx, c.param("node"), drained)) }
}

func rebalance(c *call) (any, error) { return done(c.service.Rebalance(c.ctx)) }

type clusterName struct {
	Name string `json:"name"`
}

func showClusterName(c *call) (any, error) { return clusterName{c.service.ClusterName()}, nil }

func setClusterName(c *call, body clusterName) (any, error) {
	return done(c.service.SetClusterName(c.ctx, body.Name))
}
