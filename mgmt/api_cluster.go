package mgmt

func clusterRoutes() []route {
	return append(memberRoutes(),
		get("cluster-name", management, showClusterName, "Show the cluster's name").returns(clusterName{}),
		putJSON("cluster-name", administrator, setClusterName, "Rename the cluster").answers(204),
	)
}

type clusterName struct {
	Name string `json:"name"`
}

func showClusterName(c *call) (any, error) { return clusterName{c.service.ClusterName()}, nil }

func setClusterName(c *call, body clusterName) (any, error) {
	return done(c.service.SetClusterName(c.ctx, body.Name))
}
