apiVersion: 1
providers:
  - name: warmpod
    type: file
    options:
      path: /etc/grafana/dashboards
