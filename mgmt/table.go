package mgmt

import "slices"

// allRoutes is the whole API. Each api_*.go file contributes one list.
func allRoutes() []route {
	return slices.Concat(
		overviewRoutes(),
		clusterRoutes(),
		healthRoutes(),
		signInRoutes(),
		vhostRoutes(),
		userRoutes(),
		permissionRoutes(),
		limitRoutes(),
		queueRoutes(),
		groupRoutes(),
		messageRoutes(),
		browseRoutes(),
		transferRoutes(),
		exchangeRoutes(),
		bindingRoutes(),
		clientRoutes(),
		streamRoutes(),
		policyRoutes(),
		parameterRoutes(),
		definitionRoutes(),
		backupRoutes(),
		debugRoutes(),
	)
}
