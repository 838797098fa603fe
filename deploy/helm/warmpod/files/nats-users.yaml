# What each service's NATS user may do. A message whose body does not match its subject is set aside.
#
# Only the cache creates the streams, because whoever does can have them copy messages to any subject.
# An acknowledgement has two forms: the longer one, of newer servers, also names the domain and the account.
watcher:
  publish:
    - warmpod.facts.observed
    - warmpod.facts.pool
    - warmpod.facts.census
    - warmpod.facts.view
    - $JS.API.STREAM.INFO.WARMPOD_FACTS
    - $JS.API.STREAM.INFO.WARMPOD_CHANGES
  subscribe: [_INBOX.watcher.>]
prober:
  publish:
    - warmpod.facts.verified
    - warmpod.facts.silent
    - $JS.API.STREAM.INFO.WARMPOD_FACTS
    - $JS.API.STREAM.INFO.WARMPOD_CHANGES
  subscribe: [_INBOX.prober.>, warmpod.changes.*]
cache:
  publish:
    - warmpod.changes.*
    - $JS.API.STREAM.INFO.WARMPOD_FACTS
    - $JS.API.STREAM.INFO.WARMPOD_CHANGES
    - $JS.API.STREAM.CREATE.WARMPOD_FACTS
    - $JS.API.STREAM.CREATE.WARMPOD_CHANGES
    - $JS.API.CONSUMER.INFO.WARMPOD_FACTS.cache
    - $JS.API.CONSUMER.CREATE.WARMPOD_FACTS.cache
    - $JS.API.CONSUMER.DELETE.WARMPOD_FACTS.cache
    - $JS.API.CONSUMER.MSG.NEXT.WARMPOD_FACTS.cache
    - $JS.ACK.WARMPOD_FACTS.cache.>
    - $JS.ACK.*.*.WARMPOD_FACTS.cache.>
  subscribe: [_INBOX.cache.>, warmpod.changes.*]
evictor:
  publish:
    - warmpod.facts.observed
    - warmpod.facts.verdict
    - warmpod.facts.vanished
    - $JS.API.STREAM.INFO.WARMPOD_FACTS
    - $JS.API.STREAM.INFO.WARMPOD_CHANGES
    - $JS.API.CONSUMER.INFO.WARMPOD_CHANGES.evictor
    - $JS.API.CONSUMER.CREATE.WARMPOD_CHANGES.evictor
    - $JS.API.CONSUMER.DELETE.WARMPOD_CHANGES.evictor
    - $JS.API.CONSUMER.MSG.NEXT.WARMPOD_CHANGES.evictor
    - $JS.ACK.WARMPOD_CHANGES.evictor.>
    - $JS.ACK.*.*.WARMPOD_CHANGES.evictor.>
  subscribe: [_INBOX.evictor.>]
provisioner:
  publish:
    - $JS.API.STREAM.INFO.WARMPOD_FACTS
    - $JS.API.STREAM.INFO.WARMPOD_CHANGES
    - $JS.API.CONSUMER.INFO.WARMPOD_CHANGES.provisioner
    - $JS.API.CONSUMER.CREATE.WARMPOD_CHANGES.provisioner
    - $JS.API.CONSUMER.DELETE.WARMPOD_CHANGES.provisioner
    - $JS.API.CONSUMER.MSG.NEXT.WARMPOD_CHANGES.provisioner
    - $JS.ACK.WARMPOD_CHANGES.provisioner.>
    - $JS.ACK.*.*.WARMPOD_CHANGES.provisioner.>
  subscribe: [_INBOX.provisioner.>]
