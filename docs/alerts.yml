# Prometheus alert rules. Set the thresholds to what your users would notice.
groups:
  - name: streambus
    rules:
      - alert: StreamBusFallingBehind
        expr: max by (bus, group, topic) (streambus_group_oldest_age_seconds) > 300
        for: 5m
        annotations:
          summary: '{{ $labels.group }} has an event that is {{ $value | humanizeDuration }} old. See "streambus status".'
      - alert: StreamBusDeadLetters
        expr: max by (bus, group) (streambus_group_dead_letters) > 0
        annotations:
          summary: 'See "streambus dlq list {{ $labels.group }}", then redrive or skip.'
      - alert: StreamBusEventsLost
        expr: max by (bus, group) (delta(streambus_group_lost_events[1h])) > 0
        annotations:
          summary: 'Something deleted entries that {{ $labels.group }} still needed. The logs have their IDs.'
      - alert: StreamBusNoConsumer
        expr: max by (bus, group) (streambus_group_consumers) == 0 and max by (bus, group) (streambus_group_lag) > 0
        for: 5m
        annotations:
          summary: 'No process runs {{ $labels.group }}. Start one, or remove the group.'
      - alert: StreamBusUnknownEvents
        expr: max by (bus, group) (streambus_group_stuck_keys) > 0
        for: 15m
        annotations:
          summary: 'No running version of {{ $labels.group }} knows the type or schema of some events.'
      - alert: StreamBusHandlersFailing
        expr: >
          sum by (bus, group) (rate(streambus_failed_total[5m]))
          > 0.05 * sum by (bus, group) (rate(streambus_succeeded_total[5m]))
        for: 10m
        annotations:
          summary: '{{ $labels.group }} has more than one failure for every 20 successes.'
      - alert: StreamBusBreakerOpen
        expr: max by (bus, group) (streambus_group_breaker_open) == 1
        for: 15m
        annotations:
          summary: 'What {{ $labels.group }} calls is still down. "streambus status" has the error.'
      - alert: StreamBusProjectionStalled
        expr: max by (bus, projection) (streambus_projection_stalled) == 1
        for: 2m
        annotations:
          summary: '{{ $labels.projection }} is stalled. "streambus status" has the event and the error.'
      - alert: StreamBusArchiveStopped
        expr: max by (bus, topic) (streambus_archive_lag) > 0 and max by (bus, topic) (delta(streambus_archive_events[5m])) == 0
        for: 2m
        annotations:
          summary: 'New events of {{ $labels.topic }} are only in Redis. See "streambus doctor".'
      - alert: StreamBusRedisUnreachable
        expr: streambus_up == 0
        for: 2m
        annotations:
          summary: '{{ $labels.instance }} cannot read from Redis.'
      - alert: StreamBusRecurringEventOverdue
        expr: max by (bus, name) (streambus_recurring_overdue_seconds) > 300
        annotations:
          summary: '{{ $labels.name }} has not been published. See "streambus repeat list", and the log.'
