package mgmt

func clusterRoutes() []route {
	return append(memberRoutes(),
		get("cluster-name", management, showClusterName, "Show the cluster's name").returns(clusterName{}),
		put("cluster-name", administrator, setClusterName, "Rename the cluster").reads(clusterName{}).answers(204),
	)
}

type clusterName struct {
	Name string `json:"name"`
}

func showClusterName(c *call) (any, error) { return clusterName{c.service.ClusterName()}, nil }

func setClusterName(c *call) (any, error) {
	body, err := decode[clusterName](c)
	if err != nil {
		return nil, err
	}
	return done(c.service.SetClusterName(c.ctx, body.Name))
}
