# Prometheus alert rules for Warren. The thresholds are starting points.
# Rules about one queue need /metrics/per-object, or else they fire for the node.
groups:
  - name: warren
    rules:
      - alert: WarrenNodeDown
        expr: up{job="warren"} == 0 or rabbitmq_unreachable_cluster_peers_count > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or cannot reach a peer. Run: warren cluster status"

      - alert: WarrenPublishersBlocked
        expr: rabbitmq_alarms_memory_used_watermark == 1 or rabbitmq_alarms_free_disk_space_watermark == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of memory or disk, and publishers are blocked on all nodes."

      - alert: WarrenDiskFillsWithinHours
        expr: predict_linear(rabbitmq_disk_space_available_bytes[30m], 4 * 3600) < rabbitmq_disk_space_available_limit_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "At this pace {{ $labels.instance }} blocks publishers within four hours."

      - alert: WarrenNearFileLimit
        expr: rabbitmq_process_open_fds / rabbitmq_process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used 80% of its open files. Look for leaked connections."

      - alert: WarrenQueuesUncounted
        expr: warren_shards_unread > 0 or max by (job, shard) (warren_shard_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A shard is stalled or has no leader. Its queues are in no total, and the rules below cannot see them."

      - alert: WarrenBacklogIsOld
        expr: warren_queue_oldest_message_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message in {{ or $labels.queue $labels.instance }} has waited {{ $value | humanizeDuration }}."

      - alert: WarrenQueueGrowsWithoutConsumers
        expr: delta(rabbitmq_queue_messages_ready[10m]) > 0 and rabbitmq_queue_consumers == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.queue $labels.instance }} is growing and has no consumer."

      - alert: WarrenMessagesDropped
        expr: increase(warren_queue_messages_dropped_total[5m]) > 0 or increase(warren_dead_letters_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.queue $labels.instance }} drops messages that have no dead-letter queue to go to."

      - alert: WarrenUnroutableMessages
        expr: increase(rabbitmq_global_messages_unroutable_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages published through {{ $labels.instance }} match no binding."

      - alert: WarrenDeadLettersStuck
        expr: min_over_time(warren_queue_dead_letters_waiting[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Dead letters of {{ or $labels.queue $labels.instance }} wait for a target that is missing or full."

      - alert: WarrenSlowDisk
        expr: histogram_quantile(0.99, rate(warren_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take over 100 ms, and so do confirms."

      - alert: WarrenFrequentElections
        expr: sum(increase(warren_elections_total[15m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "Leaders keep changing. Look for a stalling disk, a starved CPU or a lossy network."

      - alert: WarrenReplicaLags
        expr: warren_shard_replica_lag_entries > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A replica of shard {{ $labels.shard }} is not keeping up with its leader."

      - alert: WarrenStreamGroupLags
        expr: warren_stream_group_lag_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind on {{ $labels.queue }}."

      - alert: WarrenMessagesParked
        expr: warren_queue_messages_parked > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages could not be delivered and are parked. Browse them, then redrive or delete them."

      - alert: WarrenMessagesLostToDamage
        expr: warren_damage_queues > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} queues lost messages or keys to damaged files. Run `warren ctl check_damage`."

      - alert: WarrenDamagedFiles
        expr: warren_damage_unrepaired_blocks > 0 or increase(warren_damage_repaired_blocks_total[1h]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found damaged message files. Check its disk."
