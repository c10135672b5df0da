# For `promtool test rules`. The instance "well" is healthy, and "ill" has every fault.
rule_files: [../../../../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="levee", instance="well"}', values: 1+0x100 }
      - { series: 'up{job="levee", instance="ill"}', values: 0+0x100 }
      - { series: 'levee_origin_down{instance="well"}', values: 0+0x100 }
      - { series: 'levee_origin_down{instance="ill"}', values: 1+0x100 }
      - { series: 'levee_origin_following{instance="well"}', values: 0+0x100 }
      - { series: 'levee_origin_following{instance="ill"}', values: 0+0x100 }
      - { series: 'levee_origin_followed_tables{instance="well"}', values: 0+0x100 }
      - { series: 'levee_origin_followed_tables{instance="ill"}', values: 1+0x100 }
      - { series: 'levee_namespace_loads_total{instance="well"}', values: 0+1000x100 }
      - { series: 'levee_namespace_loads_total{instance="ill"}', values: 0+1000x100 }
      - { series: 'levee_origin_errors_total{instance="well"}', values: 0+10x100 }
      - { series: 'levee_origin_errors_total{instance="ill"}', values: 0+100x100 }
      - { series: 'levee_namespace_shed_total{instance="well"}', values: 0+6x100 }
      - { series: 'levee_namespace_shed_total{instance="ill"}', values: 0+600x100 }
      - { series: 'levee_misses_total{instance="well"}', values: 0+60000x100 }
      - { series: 'levee_misses_total{instance="ill"}', values: 0+6000x87 588000+60000x12 }
      - { series: 'levee_errors_total{instance="well", code="OOM"}', values: 7+0x100 }
      - { series: 'levee_errors_total{instance="ill", code="OOM"}', values: _x99 7 7 }
      - { series: 'levee_snapshot_ok{instance="well"}', values: 1+0x100 }
      - { series: 'levee_snapshot_ok{instance="ill"}', values: 1+0x100 }
      - { series: 'levee_log_ok{instance="well"}', values: 1+0x100 }
      - { series: 'levee_log_ok{instance="ill"}', values: 0+0x100 }
      - { series: 'levee_replica_cut_off{instance="well"}', values: 0+0x98 1 1 }
      - { series: 'levee_replica_cut_off{instance="ill"}', values: 1+0x100 }
      - { series: 'levee_group_etcd_down{instance="well"}', values: 0+0x100 }
      - { series: 'levee_group_etcd_down{instance="ill"}', values: 0+0x100 }
      - { series: 'levee_group_single_copy{instance="well"}', values: 0+0x100 }
      - { series: 'levee_group_single_copy{instance="ill"}', values: 1+0x100 }
      - { series: 'levee_clients{instance="well"}', values: 80+0x100 }
      - { series: 'levee_clients{instance="ill"}', values: 95+0x100 }
      - { series: 'levee_clients_limit{instance="well"}', values: 100+0x100 }
      - { series: 'levee_clients_limit{instance="ill"}', values: 100+0x100 }
      - { series: 'levee_threads{instance="well"}', values: 4+0x100 }
      - { series: 'levee_threads{instance="ill"}', values: 2+0x100 }
      - { series: 'levee_cpu_seconds_total{instance="well", mode="user"}', values: 0+115x100 }
      - { series: 'levee_cpu_seconds_total{instance="ill", mode="user"}', values: 0+60x100 }
      - { series: 'levee_cpu_seconds_total{instance="ill", mode="system"}', values: 0+55x100 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - { labels: '{alertname="LeveeDown", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeOriginDown", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeNotFollowing", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeLoadsFailing", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeShedding", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeMissesSurging", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeOutOfMemory", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeDiskFailing", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeReplicaCutOff", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeCannotFailOver", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeTooManyClients", instance="ill"}', value: 1 }
          - { labels: '{alertname="LeveeCoresBusy", instance="ill"}', value: 1 }
