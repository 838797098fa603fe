apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxes.agents.x-k8s.io
spec:
  group: agents.x-k8s.io
  scope: Namespaced
  names:
    kind: Sandbox
    listKind: SandboxList
    plural: sandboxes
    singular: sandbox
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: A pod with a name and volumes that outlast it.
          required: [spec]
          properties:
            spec:
              type: object
              required: [podTemplate]
              x-kubernetes-validations:
                - rule: >-
                    has(self.volumeClaimTemplates) ? has(oldSelf.volumeClaimTemplates) &&
                    self.volumeClaimTemplates == oldSelf.volumeClaimTemplates : !has(oldSelf.volumeClaimTemplates)
                  message: volumeClaimTemplates is immutable
              properties:
                podTemplate:
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: {type: object, additionalProperties: {type: string}}
                        annotations: {type: object, additionalProperties: {type: string}}
                    spec:
                      description: A PodSpec. The API server checks it when a pod is made.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                service: {type: boolean, description: Whether it has a headless Service.}
                volumeClaimTemplates:
                  description: Volumes that stay for as long as the Sandbox does.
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
                shutdownTime: {type: string, format: date-time, description: When the pod is given up.}
                shutdownPolicy: {type: string, enum: [Retain, Delete], default: Retain}
                operatingMode:
                  description: A suspended Sandbox has no pod, and keeps its volumes and its Service.
                  type: string
                  enum: [Running, Suspended]
                  default: Running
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
                podIPs: {type: array, items: {type: string}}
                nodeName: {type: string}
                service: {type: string}
                serviceFQDN: {type: string}
                selector: {type: string, description: The label selector of the pod.}
