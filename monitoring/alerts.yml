# Prometheus rules for levee. The first expects the scrape job to be named "levee".
groups:
  - name: levee
    rules:
      - alert: LeveeDown
        expr: up{job="levee"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: It has stopped, is held by a script or a pause, or refuses the password.

      - alert: LeveeOriginDown
        expr: levee_origin_down == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The origin of {{ $labels.namespace }} is down"
          description: Misses get an error, unless a stale value covers them.

      - alert: LeveeNotFollowing
        expr: levee_origin_following == 0 and levee_origin_followed_tables > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.namespace }} is not seeing its database's changes"
          description: Nothing is being cached there. The server's log says why.

      - alert: LeveeLoadsFailing
        expr: rate(levee_origin_errors_total[5m]) > 0.05 * rate(levee_namespace_loads_total[5m])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the loads of {{ $labels.namespace }} are failing"
          description: The server's log has the origin's message.

      - alert: LeveeShedding
        expr: rate(levee_namespace_shed_total[5m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Readers of {{ $labels.namespace }} are being turned away"
          description: Its loads are slower than its wait, or more than its max-loads allows.

      - alert: LeveeMissesSurging
        expr: |
          rate(levee_misses_total[5m]) > 100
            and rate(levee_misses_total[5m]) > 5 * rate(levee_misses_total[1h] offset 15m)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is missing five times as often as it was"
          description: The database is taking that load. Look for a purge, evictions or expiry.

      - alert: LeveeOutOfMemory
        expr: |
          rate(levee_errors_total{code="OOM"}[5m]) > 0
            or (levee_errors_total{code="OOM"} unless levee_errors_total offset 5m)
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is refusing writes for want of memory"
          description: Raise maxmemory, or put the keys that are a cache in a namespace.

      - alert: LeveeDiskFailing
        expr: levee_snapshot_ok == 0 or levee_log_ok == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its snapshot or its log"
          description: Writes outside namespaces may be refused. The server's log says why.

      - alert: LeveeReplicaCutOff
        expr: levee_replica_cut_off == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is a replica that follows no primary"
          description: Its data is getting old. INFO replication says why, in master_link_error.

      - alert: LeveeCannotFailOver
        expr: levee_group_etcd_down == 1 or levee_group_single_copy == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The group of {{ $labels.instance }} could not replace its primary"
          description: Either etcd is out of reach, or no replica is in sync.

      - alert: LeveeTooManyClients
        expr: levee_clients > 0.9 * levee_clients_limit
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has over 90% of maxclients connected"
          description: The console's list of clients shows whose they are.

      - alert: LeveeCoresBusy
        expr: sum without (mode) (rate(levee_cpu_seconds_total[5m])) > 0.9 * levee_threads
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is using over 90% of its cores"
          description: The slow log and levee_command_seconds_total show on what.
