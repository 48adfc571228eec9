# Prometheus alert rules. The findings are those of "streambus doctor", which has each one's cause and remedy.
groups:
  - name: streambus
    rules:
      - alert: StreamBusDanger
        expr: max by (bus, cause, about) (streambus_finding{level="danger"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.cause }} {{ $labels.about }} can lose events, or has. Run "streambus doctor".'
      - alert: StreamBusWorkHeldUp
        expr: max by (bus, cause, about) (streambus_finding{level="warning"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.cause }} {{ $labels.about }} holds work up. Run "streambus doctor".'
      - alert: StreamBusNotChecked
        # Only if no pod can run the check.
        expr: count by (bus, check) (streambus_finding{level="unknown"}) >= on (bus) group_left sum by (bus) (streambus_up)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The check {{ $labels.check }} cannot run. "streambus doctor" says why.'
      - alert: StreamBusRedisUnreachable
        expr: streambus_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot read from Redis.'
