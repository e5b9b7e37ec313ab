apiVersion: 1
providers:
  - name: glasspool
    folder: glasspool
    type: file
    options:
      path: /etc/grafana/dashboards/glasspool
