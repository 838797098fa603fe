apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxwarmpools.extensions.agents.x-k8s.io
spec:
  group: extensions.agents.x-k8s.io
  scope: Namespaced
  names:
    kind: SandboxWarmPool
    listKind: SandboxWarmPoolList
    plural: sandboxwarmpools
    singular: sandboxwarmpool
    shortNames: [swp]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
        - {name: Desired, type: integer, jsonPath: .spec.replicas}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Pods of one template that are kept ready for claims.
          required: [spec]
          properties:
            spec:
              type: object
              required: [sandboxTemplateRef]
              properties:
                replicas:
                  description: Unclaimed pods to keep ready.
                  type: integer
                  format: int32
                  minimum: 0
                  default: 1
                sandboxTemplateRef:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                updateStrategy:
                  type: object
                  properties:
                    type:
                      description: OnReplenish hands out old pods until new ones are ready. Recreate never does.
                      type: string
                      enum: [OnReplenish, Recreate]
                      default: OnReplenish
            status:
              type: object
              properties:
                replicas: {type: integer, format: int32, description: Unclaimed pods.}
                readyReplicas: {type: integer, format: int32, description: Unclaimed pods that answer.}
                selector: {type: string, description: The label selector of the unclaimed pods.}
                observedGeneration: {type: integer, format: int64}
