apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxclaims.extensions.agents.x-k8s.io
spec:
  group: extensions.agents.x-k8s.io
  scope: Namespaced
  names:
    kind: SandboxClaim
    listKind: SandboxClaimList
    plural: sandboxclaims
    singular: sandboxclaim
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Sandbox, type: string, jsonPath: .status.sandbox.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Holds one pod of a pool, until its shutdown time or its deletion.
          required: [spec]
          properties:
            spec:
              type: object
              required: [warmPoolRef]
              properties:
                warmPoolRef:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                lifecycle:
                  type: object
                  properties:
                    shutdownTime: {type: string, format: date-time, description: When the claim expires.}
                    ttlSecondsAfterFinished:
                      description: The claim expires this long after its pod has ended.
                      type: integer
                      format: int32
                      minimum: 0
                    shutdownPolicy:
                      description: What becomes of an expired claim. DeleteForeground waits until the pod is gone.
                      type: string
                      enum: [Retain, Delete, DeleteForeground]
                      default: Retain
                additionalPodMetadata:
                  description: Put on the pod before the claim is Ready.
                  type: object
                  properties:
                    labels: {type: object, additionalProperties: {type: string}}
                    annotations: {type: object, additionalProperties: {type: string}}
                env:
                  description: Variables for the pod, which then starts cold. The template must allow them.
                  type: array
                  items:
                    type: object
                    required: [name, value]
                    properties:
                      name: {type: string}
                      value: {type: string}
                      containerName: {type: string, description: The first container when absent.}
                volumeClaimTemplates:
                  description: Volumes for the pod, which then starts cold. The template must allow them.
                  type: array
                  items:
                    type: object
                    required: [spec]
                    properties:
                      metadata:
                        type: object
                        properties:
                          name: {type: string, description: The volume's name in the pod.}
                          labels: {type: object, additionalProperties: {type: string}}
                          annotations: {type: object, additionalProperties: {type: string}}
                      spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
                sandbox:
                  type: object
                  properties:
                    name: {type: string, description: The name of the Sandbox and of its pod.}
                    podIPs: {type: array, items: {type: string}}
                    serviceFQDN: {type: string}
