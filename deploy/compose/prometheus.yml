global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: warmpod
    # Docker's DNS answers with every replica, so a scaled service is found by itself.
    dns_sd_configs:
      - names: [cache, watcher, prober, evictor, provisioner, gateway, e2b]
        type: A
        port: 9090
        refresh_interval: 5s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: job
        replacement: warmpod-$1
