openapi: 3.1.0
info:
  title: warmpod lease API
  version: v1
  summary: Leases warm Kubernetes pods.
  description: |
    The HTTP form of the gRPC service `warmpod.v1.Leases`.

    - A request with an unknown field is refused. Plain fields may go in the query instead of the body, but not in both.
    - Replies may gain fields, and each `x-extensible-enum` may gain values. Ignore what you do not know.
    - In a list, the namespace `-` means all of them. That needs the verb `list` in the whole cluster.
    - A W3C `traceparent` header joins a call to the caller's trace.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - {url: /, description: The server of this document}
  - {url: "https://warmpod.warmpod.svc:7070", description: The Helm chart's Service}
security:
  - kubernetesToken: []

paths:
  /v1/namespaces/{namespace}/pools/{pool}/leases:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pool"
    post:
      operationId: acquire
      summary: Lease a pod that has answered its probe during this call
      description: >-
        Give a key, so that a repeat after a lost reply finds the same lease. Without one, that lease can only expire.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AcquireRequest"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Exhausted"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listPoolLeases
      summary: List a pool's leases, oldest first
      description: >-
        A caller who may acquire but not list sees only its own.
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/holder"
        - $ref: "#/components/parameters/labelSelector"
        - $ref: "#/components/parameters/idPrefix"
      responses:
        "200": {$ref: "#/components/responses/Leases"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pools/{pool}/leases/batch:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pool"
    post:
      operationId: acquireMany
      summary: Lease at least `min` and up to `count` pods at one instant, or none
      description: >-
        It returns as soon as `min` pods can be had, with as many up to `count` as are free. A batch that the pool
        could never serve is refused at once.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AcquireManyRequest"}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Exhausted"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases:
    parameters:
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listLeases
      summary: List the namespace's leases, pool by pool and oldest first within a pool
      description: >-
        A caller who may acquire but not list sees only its own.
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/holder"
        - $ref: "#/components/parameters/labelSelector"
        - $ref: "#/components/parameters/idPrefix"
      responses:
        "200": {$ref: "#/components/responses/Leases"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases/renew:
    parameters:
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: renewMany
      summary: Renew many leases
      description: >-
        One lease that fails does not fail the others. An outage or a bad token fails the whole call.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RenewManyRequest"}
      responses:
        "200": {$ref: "#/components/responses/Results"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases/release:
    parameters:
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: releaseMany
      summary: Release many leases
      description: >-
        One lease that fails does not fail the others. An outage or a bad token fails the whole call.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReleaseManyRequest"}
      responses:
        "200": {$ref: "#/components/responses/Results"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases/{id}:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/id"
    get:
      operationId: getLease
      summary: Show a lease, live or ended
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: release
      summary: End a lease, and with it a single-use pod
      description: >-
        Repeating it changes nothing.
      parameters:
        - $ref: "#/components/parameters/discard"
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases/{id}/renew:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/id"
    post:
      operationId: renew
      summary: Move a lease's expiry to now plus its ttl
      description: >-
        Renew at about a third of the ttl. An ended lease stays ended.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RenewRequest"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases/{id}/report:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/id"
    post:
      operationId: report
      summary: Say that a lease's pod did not answer
      description: >-
        That makes the pod a suspect, no more.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ReportRequest"}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/leases/{id}/watch:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/id"
    get:
      operationId: watch
      summary: Stream a lease until it ends
      responses:
        "200": {$ref: "#/components/responses/LeaseStream"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Exhausted"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pools:
    parameters:
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listPools
      summary: List the namespace's pools
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/labelSelector"
        - name: withoutUsage
          in: query
          description: Leave out each pool's `usage`, which saves reading it.
          schema: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Pools"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pools/{pool}:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pool"
    get:
      operationId: getPool
      summary: Show a pool with its settings, its pods by node and its queue
      responses:
        "200": {$ref: "#/components/responses/PoolDetail"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pools/{pool}/usage:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pool"
    get:
      operationId: getUsage
      summary: Show how often a pool's callers found a free pod, and how its pods spent their time
      parameters:
        - $ref: "#/components/parameters/window"
      responses:
        "200": {$ref: "#/components/responses/PoolUsage"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pods:
    parameters:
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listPods
      summary: List the namespace's pods
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/labelSelector"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/node"
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/Pods"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pools/{pool}/pods:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pool"
    get:
      operationId: listPoolPods
      summary: List a pool's pods
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/labelSelector"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/node"
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/Pods"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/events:
    parameters:
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listEvents
      summary: List the history of the namespace's pods
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/newestFirst"
      responses:
        "200": {$ref: "#/components/responses/Events"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pools/{pool}/events:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pool"
    get:
      operationId: listPoolEvents
      summary: List the history of a pool's pods
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/newestFirst"
      responses:
        "200": {$ref: "#/components/responses/Events"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{namespace}/pods/{pod}/events:
    parameters:
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/pod"
    get:
      operationId: listPodEvents
      summary: List a pod's history, also after it is gone
      parameters:
        - $ref: "#/components/parameters/pageSize"
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/newestFirst"
      responses:
        "200": {$ref: "#/components/responses/Events"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Error"}

  /v1/status:
    get:
      operationId: getStatus
      summary: Say who the caller is, and how the installation is doing
      description: Any valid token may ask.
      responses:
        "200": {$ref: "#/components/responses/ServerStatus"}
        default: {$ref: "#/components/responses/Error"}

  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: Show this document
      security: []
      responses:
        "200":
          description: This document.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    kubernetesToken:
      type: http
      scheme: bearer
      description: >-
        A Kubernetes token for the audience `warmpod`. RBAC on `warmpools/leases` in the group `warmpod.dev` decides:
        `create` to acquire and act on one's own leases, `list` to see everything, `manage` to act on anybody's lease.

  parameters:
    namespace: {name: namespace, in: path, required: true, schema: {type: string, maxLength: 63}}
    pool: {name: pool, in: path, required: true, description: A WarmPool's name., schema: {type: string}}
    pod: {name: pod, in: path, required: true, description: A pod's name., schema: {type: string}}
    id: {name: id, in: path, required: true, description: A lease's ID., schema: {type: string}}
    pageSize:
      name: pageSize
      in: query
      description: 0 means 100, and more than 1,000 is cut to that.
      schema: {type: integer, minimum: 0, default: 100}
    pageToken:
      name: pageToken
      in: query
      description: The previous page's `nextPageToken`. In a list of events, an event's ID also serves.
      schema: {type: string}
    all:
      name: all
      in: query
      description: Also list the leases that have ended, or the pods that are gone.
      schema: {type: boolean, default: false}
    key:
      name: key
      in: query
      description: Only the leases that were acquired with this key, alone or as a batch.
      schema: {type: string}
    holder:
      name: holder
      in: query
      description: Only the leases of this Kubernetes username.
      schema: {type: string}
    labelSelector:
      name: labelSelector
      in: query
      description: >-
        Only the items whose labels match, in Kubernetes' syntax. A pod has its template's, warmpod's own and its
        lease's.
      schema: {type: string, examples: ["example.com/job=7,example.com/stage in (train,eval)"]}
    idPrefix:
      name: idPrefix
      in: query
      description: Only the leases whose ID starts with this.
      schema: {type: string}
    state:
      name: state
      in: query
      description: Only the pods with this `status`. `free` means `ready`.
      schema: {type: string, enum: [starting, ready, free, leased, resetting, suspect, terminating, gone]}
    node: {name: node, in: query, description: Only the pods on this node., schema: {type: string}}
    name: {name: name, in: query, description: Only the pod of this name., schema: {type: string}}
    newestFirst:
      name: newestFirst
      in: query
      description: Start with the latest event, and go back.
      schema: {type: boolean, default: false}
    window:
      name: window
      in: query
      description: How far back to look, from 1m to 7d. It is rounded up to whole steps.
      schema: {$ref: "#/components/schemas/Span", default: 1h}
    discard:
      name: discard
      in: query
      description: >-
        A shared pod takes no new lease, and is replaced when its other leases have ended. A recycled pod is deleted.
      schema: {type: boolean, default: false}

  headers:
    RetryAfter:
      description: With 429 and 503, the seconds after which another try may help.
      schema: {type: integer}

  responses:
    Lease:
      description: The lease as it now is.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Lease"}
    Batch:
      description: The batch's leases.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/AcquireManyResponse"}
    Results:
      description: One result for each ID, in their order.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/LeaseResults"}
    LeaseStream:
      description: >-
        One JSON object a line, each of this schema: the lease now, and whenever it changes. The stream finishes when
        the lease has ended, or with an error, after which the caller should watch again.
      content:
        application/x-ndjson:
          schema:
            oneOf:
              - $ref: "#/components/schemas/Lease"
              - $ref: "#/components/schemas/Error"
    Leases:
      description: A page of leases. It may be short or empty, and still have a `nextPageToken`.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ListLeasesResponse"}
    Pools:
      description: A page of pools. It may be short or empty, and still have a `nextPageToken`.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ListPoolsResponse"}
    PoolDetail:
      description: The pool as it now is.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/PoolDetail"}
    PoolUsage:
      description: What the pool did in the window.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/PoolUsage"}
    ServerStatus:
      description: The status.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ServerStatus"}
    Pods:
      description: A page of pods. It may be short or empty, and still have a `nextPageToken`.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ListPodsResponse"}
    Events:
      description: A page of events, oldest first unless `newestFirst` was given.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ListEventsResponse"}
    NotFound:
      description: The pool, pod or lease in the path is not known.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Conflict:
      description: The state of the pool or the lease rules the call out, or the pool's hook failed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Exhausted:
      description: The pool or the caller is at its cap, or too many callers wait or watch.
      headers:
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Error:
      description: A refusal that any call may get, with 400, 401, 403, 405, 413, 500 or 503.
      headers:
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    AcquireRequest:
      type: object
      description: At most 256 KiB.
      additionalProperties: false
      properties:
        key:
          type: string
          maxLength: 256
          description: >-
            Names one live lease per caller and pool: a repeat returns that lease unchanged. At most 256 bytes,
            with no control characters.
        wait:
          $ref: "#/components/schemas/Span"
          description: How long to wait for a pod, up to 1 h. 0 fails fast.
          default: 30s
        ttl:
          $ref: "#/components/schemas/Span"
          description: How long the lease lasts without a renewal, from 1 s to 365 days. The pool's when absent.
        labels:
          $ref: "#/components/schemas/Strings"
          description: Put on the pod, unless it is shared. The pool's `lease.metadataPrefixes` must allow each key.
          maxProperties: 32
        annotations:
          $ref: "#/components/schemas/Strings"
          description: Like the labels, and at most 32 KiB in all.
          maxProperties: 32
        waitForMetadata:
          type: boolean
          default: false
          description: Reply only once the pod carries the labels and annotations.
        payload:
          description: >-
            Any JSON value, posted to the pool's `onLease` hook before the reply. At most 64 KiB; never stored, logged
            or traced.
        payloadBase64:
          type: string
          contentEncoding: base64
          description: The payload as bytes, instead of `payload`.
        priority: {$ref: "#/components/schemas/Priority"}
      examples:
        - {key: session-7, wait: 2m, ttl: 5m}
    AcquireManyRequest:
      type: object
      description: >-
        At most 256 KiB. The fields of a single acquire hold for every lease of the batch. `count` times the bytes of
        the labels and annotations is at most 2 MiB.
      additionalProperties: false
      required: [count]
      properties:
        count: {type: integer, minimum: 1, maximum: 1000, description: The most leases to take.}
        min: {type: integer, minimum: 1, maximum: 1000, description: The fewest to take. `count` when absent.}
        key:
          type: string
          maxLength: 256
          description: >-
            Names one batch per caller and pool, apart from the keys of single acquires: a repeat returns those of its
            leases that are still live.
        wait: {$ref: "#/components/schemas/Span", description: How long to wait for `min` pods., default: 30s}
        ttl: {$ref: "#/components/schemas/Span"}
        labels: {$ref: "#/components/schemas/Strings", maxProperties: 32}
        annotations: {$ref: "#/components/schemas/Strings", maxProperties: 32}
        waitForMetadata: {type: boolean, default: false}
        payload: {description: "Any JSON value, posted to the `onLease` hook of each pod."}
        payloadBase64: {type: string, contentEncoding: base64}
        priority: {$ref: "#/components/schemas/Priority"}
      examples:
        - {key: job-7, count: 200, min: 50, wait: 10m, priority: LOW}
    Priority:
      type: string
      enum: [NORMAL, LOW]
      default: NORMAL
      description: A LOW call waits behind every NORMAL one, and leaves the pool's `reserve` alone. Any case will do.
    RenewManyRequest:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {$ref: "#/components/schemas/LeaseIds"}
        ttl:
          $ref: "#/components/schemas/Span"
          description: Replaces each lease's ttl.
    ReleaseManyRequest:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {$ref: "#/components/schemas/LeaseIds"}
        discard:
          type: boolean
          default: false
          description: >-
            Their shared pods take no new lease, and are replaced when their other leases have ended. Their recycled
            pods are deleted.
    LeaseIds: {type: array, items: {type: string}, maxItems: 1000, description: Of any pools of the namespace.}
    RenewRequest:
      type: object
      additionalProperties: false
      properties:
        ttl:
          $ref: "#/components/schemas/Span"
          description: Replaces the lease's ttl.
    ReportRequest:
      type: object
      additionalProperties: false
      properties:
        message:
          type: string
          description: What the caller saw. It goes into the pod's history, cut to 300 characters.

    Lease:
      type: object
      required:
        [id, namespace, pool, state, created, key, holder, pod, address, endpoints, ttl, createdAt, expiresAt,
         maxExpiresAt, reason, message, notices, noticeMessages, labels, annotations, shared, repeatable, agentToken,
         recycled]
      properties:
        id: {type: string}
        namespace: {type: string}
        pool: {type: string}
        state:
          type: string
          x-extensible-enum: [ACTIVE, RELEASED, EXPIRED, LOST]
          description: ACTIVE, RELEASED, EXPIRED or LOST. Stop using an ended lease's address, which may be reused.
        created: {type: boolean, description: Whether this very call made the lease.}
        key: {type: string}
        holder: {type: string, description: The Kubernetes username that acquired it.}
        pod: {$ref: "#/components/schemas/LeasedPod"}
        address:
          type: string
          description: >-
            host:port of the template's first container port, or else of the probe's. The host is the pod's Service if
            it has one with a cluster IP, and else the pod. With no port, it is the host alone.
        endpoints: {$ref: "#/components/schemas/Strings", description: "host:port of each named container port."}
        ttl: {type: string, pattern: '^[0-9]+(\.[0-9]+)?s$', examples: [60s]}
        createdAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time}
        maxExpiresAt: {type: string, format: date-time, description: No renewal moves the expiry past this.}
        endedAt: {type: string, format: date-time, description: Absent while the lease is active.}
        reason: {type: string, description: "Why it ended, as one word."}
        message: {type: string, description: "Why it ended, as a sentence."}
        notices:
          type: array
          items:
            type: string
            x-extensible-enum: [SILENT, RESTARTED, DRAINING, WANTED, METADATA_REFUSED]
            description: |
              - SILENT: the pod is suspected of not answering.
              - RESTARTED: a container has restarted since the grant.
              - DRAINING: the pod takes no new lease.
              - WANTED: others are waiting, so give the lease back if it is idle.
              - METADATA_REFUSED: Kubernetes refused the lease's labels or annotations.
        noticeMessages: {$ref: "#/components/schemas/Strings", description: The cause of each notice.}
        labels: {$ref: "#/components/schemas/Strings"}
        annotations: {$ref: "#/components/schemas/Strings"}
        shared: {type: boolean, description: The pod is reused by other leases.}
        repeatable: {type: boolean, description: The pool's owner has declared any call to the pod safe to repeat.}
        agentToken:
          type: string
          description: >-
            Opens the agent of a live lease, in the header X-Access-Token. Only an acquire, a get and a list give it, and
            only to the holder or to a caller with the verb `connect`. Empty if the pod has no agent.
        recycled:
          type: boolean
          description: >-
            The pod is reset after this lease, and serves another at the same address. Reach its ports only through its
            agent or the gateway.
    LeasedPod:
      type: object
      required: [name, uid, ip, node, service]
      properties:
        name: {type: string}
        uid: {type: string}
        ip: {type: string}
        node: {type: string}
        service: {type: string, description: "The Service that selects only this pod, if the pool asks for one."}
    Pool:
      type: object
      required:
        [namespace, name, warm, max, ready, starting, suspect, leased, terminating, outdated, waiting, resources,
         conditions, slots, reserve, maxPerCaller, warmTarget, resetting, labels]
      properties:
        namespace: {type: string}
        name: {type: string}
        warm: {type: integer, description: How many free pods it keeps ready.}
        max: {type: integer, description: The most pods that it may hold.}
        ready: {type: integer, description: Free pods that can be granted now.}
        starting: {type: integer, description: Pods that have not answered yet.}
        suspect: {type: integer, description: Pods that are out of use until they are cleared.}
        leased: {type: integer, description: Pods under a lease.}
        terminating: {type: integer, description: Retired pods that still count toward max.}
        outdated: {type: integer, description: Pods of an older revision.}
        waiting: {type: integer, description: Pods that callers wait for. A batch counts its `min`.}
        resources: {$ref: "#/components/schemas/Strings", description: The sum of its pods' requests.}
        conditions: {type: array, items: {$ref: "#/components/schemas/Condition"}}
        slots: {type: integer, description: "How many leases a pod takes at once. 0: the pool is not shared."}
        reserve: {type: integer, description: Free pods that a LOW acquire may not take.}
        maxPerCaller: {type: integer, description: "The most live leases of one identity. 0: there is no limit."}
        warmTarget: {type: integer, description: "The free pods that it aims at now: `warm`, or what autoWarm has chosen."}
        resetting: {type: integer, description: Recycled pods between two leases.}
        labels: {$ref: "#/components/schemas/Strings", description: The WarmPool's own labels.}
        createdAt: {type: string, format: date-time, description: Absent until the watcher has reported it.}
        usage: {$ref: "#/components/schemas/Usage", description: "Over the last hour, or since the pool was made."}
    PoolDetail:
      type: object
      required: [pool, settings, nodes, queue]
      properties:
        pool: {$ref: "#/components/schemas/Pool"}
        settings:
          type: array
          items: {$ref: "#/components/schemas/Setting"}
          description: Its latest valid spec, with the defaults filled in. It never has the value of a variable or a header.
        nodes:
          type: array
          items: {$ref: "#/components/schemas/NodePods"}
          description: By the node's name. The pods that have no node come first, under the empty name.
        queue:
          type: array
          items: {$ref: "#/components/schemas/Waiter"}
          description: The first 100 callers who wait, in the order of their turns.
    Setting:
      type: object
      required: [name, value]
      properties:
        name: {type: string, description: "The field's path below `spec`, such as lease.ttl, or `image` or `requests`."}
        value: {type: string}
    NodePods:
      type: object
      description: How many of a pool's pods on one node have each status.
      required: [node, starting, ready, leased, resetting, suspect, terminating]
      properties:
        node: {type: string}
        starting: {type: integer}
        ready: {type: integer}
        leased: {type: integer}
        resetting: {type: integer}
        suspect: {type: integer}
        terminating: {type: integer}
    Waiter:
      type: object
      required: [holder, priority, count, since]
      properties:
        holder: {type: string, description: A Kubernetes username.}
        priority: {$ref: "#/components/schemas/Priority"}
        count: {type: integer, description: How many pods it asks for.}
        since: {type: string, format: date-time}
    PoolUsage:
      type: object
      required: [total, step, points]
      properties:
        total: {$ref: "#/components/schemas/Usage", description: The sum of the points.}
        step: {$ref: "#/components/schemas/Seconds", description: The time from one point's start to the next one's.}
        points:
          type: array
          items: {$ref: "#/components/schemas/Usage"}
          maxItems: 121
          description: >-
            Oldest first, without gaps. None is from before the pool was made. The last ends a few seconds ago. It and
            the first may be shorter than a step.
    Usage:
      type: object
      description: What one pool did in a span of time. A figure that has nothing to be computed from is absent.
      required:
        [start, span, hits, misses, starts, freePodSeconds, leasedPodSeconds, startingPodSeconds, freeCpuSeconds,
         freeMemoryByteSeconds]
      properties:
        start: {type: string, format: date-time}
        span: {$ref: "#/components/schemas/Seconds"}
        hits: {type: number, description: Pods that callers asked for and found free.}
        misses: {type: number, description: Pods that callers asked for and did not find free.}
        hitRate: {type: number, minimum: 0, maximum: 1}
        waitMeanSeconds: {type: number, description: "How long the acquires took that got a pod, hits included."}
        waitP95Seconds: {type: number, description: "Their 95th percentile, estimated from a histogram."}
        startMeanSeconds: {type: number, description: From the request for a pod until it was first ready.}
        starts: {type: number, description: How many pods became ready.}
        freePodSeconds: {type: number, description: Divide it by `span` for the mean number of free pods.}
        leasedPodSeconds: {type: number, description: A shared pod is leased while any lease holds it.}
        startingPodSeconds: {type: number}
        freeCpuSeconds: {type: number, description: "The core-seconds that free pods kept from other work, by their requests."}
        freeMemoryByteSeconds: {type: number, description: The same for memory.}
    ServerStatus:
      type: object
      required: [version, user, outboxLag]
      properties:
        version: {type: string, description: The release of the cache that answered.}
        user: {type: string, description: The caller's Kubernetes username.}
        viewAge:
          $ref: "#/components/schemas/Seconds"
          description: How old warmpod's view of Kubernetes is. Absent if no watcher has reported yet.
        outboxLag: {$ref: "#/components/schemas/Seconds", description: The age of the oldest event that NATS has not been told.}
    Condition:
      type: object
      required: [type, status, reason, message, lastTransitionTime]
      properties:
        type: {type: string}
        status: {type: string, description: True or False.}
        reason: {type: string}
        message: {type: string}
        lastTransitionTime: {type: string, format: date-time}
    Pod:
      type: object
      required:
        [namespace, pool, name, uid, state, ip, node, lease, revision, draining, reason, message, createdAt, leases,
         slots, service, status]
      properties:
        namespace: {type: string}
        pool: {type: string}
        name: {type: string}
        uid: {type: string}
        state:
          type: string
          x-extensible-enum: [REQUESTED, STARTING, READY, SUSPECT, RETIRED, GONE, RESETTING]
          description: REQUESTED, STARTING, READY, RESETTING, SUSPECT, RETIRED or GONE.
        ip: {type: string}
        node: {type: string}
        lease: {type: string, description: "The ID of the lease that holds the pod, if one does and the pod is not shared."}
        revision: {type: string, description: A hash of the template and probe that it was made with.}
        draining: {type: boolean, description: It takes no new lease.}
        reason: {type: string, description: "Why it is not simply ready, if it is not."}
        message: {type: string}
        createdAt: {type: string, format: date-time}
        leases: {type: integer, description: How many leases hold it.}
        slots: {type: integer, description: "How many it takes at once. 0: it is not shared."}
        service: {type: string}
        status:
          type: string
          x-extensible-enum: [starting, ready, leased, resetting, suspect, terminating, gone]
          description: In the words of its pool's counts. A `ready` pod is free, and a `suspect` may be leased.
    Event:
      type: object
      description: One step in a pod's history.
      required: [id, time, pool, pod, type, reason, message, lease, traceId, namespace]
      properties:
        id: {type: string, pattern: "^[0-9]+$", description: A 64-bit number that grows with each step of a pod.}
        time: {type: string, format: date-time}
        pool: {type: string}
        pod: {type: string}
        type: {type: string, description: "Requested, Starting, Ready, Leased, Suspected, Retired and so on."}
        reason: {type: string}
        message: {type: string, description: The evidence.}
        lease: {type: string}
        traceId: {type: string}
        namespace: {type: string}

    AcquireManyResponse:
      type: object
      required: [leases]
      properties:
        leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
    LeaseResults:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/LeaseResult"}}
    LeaseResult:
      type: object
      description: What the call on this lease alone would have given, which is either `lease` or `error`.
      required: [id]
      oneOf:
        - required: [lease]
        - required: [error]
      properties:
        id: {type: string, description: As it was asked for.}
        lease: {$ref: "#/components/schemas/Lease"}
        error: {$ref: "#/components/schemas/ErrorDetail"}
    ListLeasesResponse:
      type: object
      required: [leases, nextPageToken]
      properties:
        leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
        nextPageToken: {type: string, description: Empty on the last page.}
    ListPoolsResponse:
      type: object
      required: [pools, nextPageToken]
      properties:
        pools: {type: array, items: {$ref: "#/components/schemas/Pool"}}
        nextPageToken: {type: string, description: Empty on the last page.}
    ListPodsResponse:
      type: object
      required: [pods, nextPageToken]
      properties:
        pods: {type: array, items: {$ref: "#/components/schemas/Pod"}}
        nextPageToken: {type: string, description: Empty on the last page.}
    ListEventsResponse:
      type: object
      required: [events, nextPageToken]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        nextPageToken: {type: string, description: Empty on the last page.}

    Error:
      type: object
      required: [error]
      properties:
        error: {$ref: "#/components/schemas/ErrorDetail"}
    ErrorDetail:
      type: object
      required: [code, reason, message]
      properties:
        code: {type: string, description: "The gRPC code, such as NOT_FOUND."}
        reason: {$ref: "#/components/schemas/Reason"}
        message: {type: string, description: A sentence that names the cause.}
    Reason:
      type: string
      description: |
        Why a call failed. The names are stable. The last four come only from the gateway or another adapter.

        | Reason | Status | Meaning |
        |---|---|---|
        | INVALID_ARGUMENT | 400 | The message names the field. |
        | UNAUTHENTICATED | 401 | No token, or not one for the audience `warmpod`. |
        | FORBIDDEN | 403 | The message names the missing verb. |
        | POOL_NOT_FOUND | 404 | At once, whatever the `wait`. |
        | POD_NOT_FOUND | 404 | There is no record of that pod. |
        | LEASE_NOT_FOUND | 404 | There is no record of that lease. |
        | ROUTE_NOT_FOUND | 404 | There is no such path. |
        | METHOD_NOT_ALLOWED | 405 | The path does not take that method. |
        | POOL_INVALID | 409 | The pool has no usable spec. |
        | POOL_DELETING | 409 | The pool grants nothing more. |
        | LEASE_ENDED | 409 | The message says how. |
        | HOOK_FAILED | 409 | The pool's `onLease` hook failed on three pods. |
        | REQUEST_TOO_LARGE | 413 | The message gives the limit. |
        | POOL_AT_MAX | 429 | The wait ended, and the pool cannot grow. At once for a batch that can never fit. |
        | CALLER_AT_MAX | 429 | At once: the caller would hold more than the pool's `lease.maxPerCaller`. |
        | QUEUE_FULL | 429 | Too many callers wait, or watch. |
        | INTERNAL | 500 | A bug. The cache's log has the cause. |
        | POOL_STARTING | 503 | The wait ended before a pod was ready. |
        | POOL_UNHEALTHY | 503 | The wait ended, and the message says what ails the pods. |
        | METADATA_PENDING | 503 | The lease exists, but its pod lacks the metadata so far. The same key finds it. |
        | VIEW_STALE | 503 | There has been no word from Kubernetes for too long. |
        | STORE_UNAVAILABLE | 503 | Retry with the same key. The call may have taken effect. |
        | AUTH_UNAVAILABLE | 503 | The token could not be checked. Retry. |
        | SHUTTING_DOWN | 503 | This replica is stopping. Retry with the same key. |
        | POOL_NOT_SHARED | 409 | A call named a pool that is not shared. Acquire a lease and name that. |
        | POD_FAILED | 502 | No pod could be reached, or one broke off a call that was not repeated. |
        | RESPONSE_TOO_LARGE | 502 | The pod's response is over the function runner's limit. |
        | DEADLINE_EXCEEDED | 504 | The call timed out. |
      x-extensible-enum:
        [INVALID_ARGUMENT, UNAUTHENTICATED, FORBIDDEN, POOL_NOT_FOUND, POD_NOT_FOUND, LEASE_NOT_FOUND, ROUTE_NOT_FOUND,
         METHOD_NOT_ALLOWED, POOL_INVALID, POOL_DELETING, LEASE_ENDED, HOOK_FAILED, REQUEST_TOO_LARGE, POOL_AT_MAX,
         CALLER_AT_MAX, QUEUE_FULL, INTERNAL, POOL_STARTING, POOL_UNHEALTHY, METADATA_PENDING, VIEW_STALE,
         STORE_UNAVAILABLE, AUTH_UNAVAILABLE, SHUTTING_DOWN, POOL_NOT_SHARED, POD_FAILED, RESPONSE_TOO_LARGE,
         DEADLINE_EXCEEDED]

    Span:
      description: A duration such as `90s` or `1h30m`, or a number of seconds.
      oneOf:
        - type: string
        - {type: number, minimum: 0}
    Seconds: {type: string, pattern: '^[0-9]+(\.[0-9]+)?s$', examples: [60s]}
    Strings:
      type: object
      additionalProperties: {type: string}
