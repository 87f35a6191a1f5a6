# docs/alerts.md gives the remedy for each alert, and alerts.test.yml shows when it fires.
groups:
  - name: highwater-cluster
    rules:
      - alert: HighwaterServiceDown
        expr: up{job=~"highwater-.+"} == 0
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} does not answer Prometheus.'

      - alert: HighwaterSeriesWithheld
        expr: highwater_series_withheld == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} keeps series of topics or groups from Prometheus.'

      - alert: HighwaterClusterUnreachable
        expr: highwater_cluster_reachable == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: No broker answers the metrics service.

      - alert: HighwaterUnhealthy
        # The judgement of `highwater cluster status`. It waits for the other alerts, which say more.
        expr: highwater_cluster_healthy == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The cluster is not healthy. `highwater cluster status` says why.

      - alert: HighwaterBrokerDown
        expr: max by (broker) (highwater_cluster_broker_up) == 0
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: Broker {{ $labels.broker }} is fenced, or does not answer.

      - alert: HighwaterWritesRefused
        expr: max(highwater_cluster_unwritable_partitions) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: 'Partitions where writes at acks=all fail: {{ $value }}.'

      - alert: HighwaterActiveControllerCount
        # With every controller down there is no series to sum.
        expr: (sum(highwater_controller_active) or vector(0)) != 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} controllers are active, where there should be one.'

      - alert: HighwaterCanaryFailing
        expr: max by (broker) (highwater_canary_up) == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Records sent through broker {{ $labels.broker }} do not come back.

  - name: highwater-replication
    rules:
      - alert: HighwaterOfflinePartitions
        expr: max(highwater_cluster_offline_partitions or highwater_controller_offline_partitions) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: 'Partitions with no leader: {{ $value }}.'

      - alert: HighwaterUnderMinIsr
        expr: sum(highwater_broker_under_min_isr_partitions) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: 'Partitions that refuse writes at acks=all: {{ $value }}.'

      - alert: HighwaterUnderReplicated
        expr: sum(highwater_broker_under_replicated_partitions) > 0
        for: 15s
        labels: { severity: warning }
        annotations:
          summary: 'Partitions with a replica out of sync: {{ $value }}.'

      - alert: HighwaterUncleanElection
        expr: sum(increase(highwater_controller_unclean_elections_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: A replica that may lack acknowledged records became a leader.

      - alert: HighwaterCanaryLostRecords
        expr: sum by (broker) (increase(highwater_canary_probes_total{result="lost"}[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: A record that broker {{ $labels.broker }} acknowledged is not in the log.

  - name: highwater-resources
    rules:
      - alert: HighwaterOfflineReplicas
        expr: max by (broker) (highwater_broker_offline_replicas) > 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: 'Replicas that are damaged or out of service on broker {{ $labels.broker }}: {{ $value }}.'

      - alert: HighwaterDiskFull
        expr: max by (broker) (highwater_broker_disk_full) == 1
        labels: { severity: critical }
        annotations:
          summary: Broker {{ $labels.broker }} refuses records, since its disk is full.

      - alert: HighwaterDiskLow
        expr: min by (broker) (highwater_broker_disk_free_bytes / highwater_broker_disk_size_bytes) < 0.15
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Broker {{ $labels.broker }} has {{ $value | humanizePercentage }} of its disk free.

      - alert: HighwaterEventLoopSaturated
        expr: rate(highwater_event_loop_busy_seconds_total[2m]) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time.'

      - alert: HighwaterLogLinesDropped
        expr: increase(highwater_dropped_log_lines_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} cannot write its log.'

      - alert: HighwaterFileDescriptorsLow
        expr: process_open_fds{job=~"highwater-.+"} / process_max_fds > 0.8
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors.'

  - name: highwater-clients
    rules:
      - alert: HighwaterConsumerLag
        expr: max by (consumergroup, topic) (highwater_consumergroup_lag_seconds) > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Group {{ $labels.consumergroup }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}.

      - alert: HighwaterConsumerSkippedRecords
        expr: sum by (consumergroup, topic) (highwater_consumergroup_skipped_records) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'Records of {{ $labels.topic }} deleted before group {{ $labels.consumergroup }} read them: {{ $value }}.'

      - alert: HighwaterGatewayErrors
        # 424 is a produce that was not wholly stored. Probes and scrapes would dilute the share.
        expr: >-
          sum by (instance) (rate(highwater_gateway_requests_total{route!~"/healthz|/readyz|/metrics", status=~"5..|424"}[2m]))
          / sum by (instance) (rate(highwater_gateway_requests_total{route!~"/healthz|/readyz|/metrics"}[2m]))
          > 0.05
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests.'
