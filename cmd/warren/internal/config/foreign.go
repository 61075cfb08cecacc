package config

import "strings"

// foreignKeys are RabbitMQ's keys that can be left without effect and without risk.
func foreignKeys() (keys []key) {
	for _, group := range []struct{ why, patterns string }{
		{"it tunes Erlang", `
			hipe_compile background_gc_enabled background_gc_target_interval delegate_count
			distribution.** erlang.** net_ticktime num_acceptors.** sysmon_handler.** vm_memory_calculation_strategy
			vm_memory_high_watermark_paging_ratio memory_monitor_interval
			tcp_listen_options tcp_listen_options.** socket_writer.** ssl_handshake_timeout reverse_dns_lookups
			initial_frame_max runtime_parameters.** default_worker_pool_size
			credit_flow_default_credit.** channel_tick_interval channel_operation_timeout autocluster.**
			credentials_obfuscation.** distributed_cookie nodename`},
		{"it tunes RabbitMQ's storage or replication, and Warren has its own", `
			raft.** quorum_queue.** classic_queue.** mnesia_table_loading_retry_limit mnesia_table_loading_retry_timeout
			queue_index_embed_msgs_below queue_index_max_journal_entries msg_store_file_size_limit mirroring_sync_batch_size
			lazy_queue_explicit_gc_run_operation_threshold queue_explicit_gc_run_operation_threshold aten.** metadata_store.** khepri.**
			message_size.** disk_monitor.** stream.replication.** stream.read_ahead stream.read_ahead_limit
			vhost_restart_strategy cluster_keepalive_interval message_store_shutdown_timeout mirroring_sync_max_throughput stream.data_dir`},
		{"a node that is cut off from the majority always pauses", `cluster_partition_handling cluster_partition_handling.**`},
		{"leaders are spread evenly, unless a queue's x-queue-leader-locator says otherwise", `queue_master_locator queue_leader_locator`},
		{"statistics are always on and current", `
			collect_statistics collect_statistics_interval management.rates_mode management.sample_retention_policies.**
			management.disable_stats management.enable_queue_totals management_agent.** management.db_cache_multiplier
			management.process_stats_gc_timeout prometheus.filter_aggregated_queue_metrics_pattern`},
		{"it belongs to a plugin or protocol that Warren does not have", `
			mqtt.** web_mqtt.** stomp.** web_stomp.** amqp1_0.** web_amqp.** shovel.** federation.** event_exchange.** tracing.** aws.**
			amqp10_client.** amqp_client.** session_max_per_connection link_max_per_session max_link_credit max_queue_credit`},
		{"it has no effect unless auth_backends names its plugin", `auth_ldap.** auth_http.** auth_oauth2.** auth_cache.** auth_backend_internal_loopback.**`},
		{"Warren has no OAuth", `
			management.oauth_client_id management.oauth_client_secret management.oauth_provider_url management.oauth_metadata_url
			management.oauth_scopes management.oauth_response_type management.oauth_initiated_logon_type management.oauth_disable_basic_auth
			management.oauth_resource_servers.** management.oauth_authorization_endpoint_params.** management.oauth_token_endpoint_params.**`},
		{"Warren has no deprecated features or feature flags", `deprecated_features.** feature_flags.**`},
		{"use a definitions file", `default_users.** default_limits.** default_policies.**`},
		{"no other origin may call the API from a browser, and the UI sets its own headers", `management.cors.** management.csp.** management.headers.**`},
		{"Warren has no such setting", `
			server_properties.** product.** motd_file cluster_tags cluster_tags.** node_tags node_tags.**
			default_consumer_prefetch default_consumer_prefetch.** track_auth_attempt_source
			message_interceptors.** incoming_message_interceptors.**
			definitions.hashing.** definitions.https.** definitions.tls.**
			management.http_log_dir management.delegate_count management.require_auth_for_api_reference
			management.enable_uaa management.uaa_client_id management.uaa_location management.definitions.**
			stream.tcp_listen_options stream.tcp_listen_options.** stream.num_acceptors.** stream.initial_credits
			stream.credits_required_for_unblocking stream.frame_max stream.heartbeat stream.advertised_tls_host
			prevent_startup_if_node_was_reset stream.ssl_cert_login management.listener.ssl_opts`},
		{"Warren's log has one level and format for each of console and file", `
			log.file.rotation.** log.console.** log.file.formatter.** log.syslog log.syslog.** log.exchange log.exchange.**
			log.journald log.journald.** log.*.level log.*.file log.*.rotation.** log.error_logger_format_depth log.summarize_process_state`},
	} {
		for pattern := range strings.FieldsSeq(group.patterns) {
			keys = append(keys, key{pattern, ignore(group.why)})
		}
	}
	return keys
}
