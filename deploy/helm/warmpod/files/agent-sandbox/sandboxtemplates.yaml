apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxtemplates.extensions.agents.x-k8s.io
spec:
  group: extensions.agents.x-k8s.io
  scope: Namespaced
  names:
    kind: SandboxTemplate
    listKind: SandboxTemplateList
    plural: sandboxtemplates
    singular: sandboxtemplate
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: What a sandbox's pod is made from, and how it is isolated.
          required: [spec]
          properties:
            spec:
              type: object
              required: [podTemplate]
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
                service: {type: boolean, description: Whether each Sandbox has a headless Service.}
                volumeClaimTemplates:
                  description: Volumes that each Sandbox gets, and that outlast its pods.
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
                networkPolicy:
                  description: NetworkPolicy rules in place of the default ones. What they do not list is denied.
                  type: object
                  properties:
                    ingress: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                    egress: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                networkPolicyManagement:
                  description: With Unmanaged, the template gets no NetworkPolicy.
                  type: string
                  enum: [Managed, Unmanaged]
                  default: Managed
                envVarsInjectionPolicy:
                  description: Whether a claim may add variables (Allowed), or also replace the template's (Overrides).
                  type: string
                  enum: [Disallowed, Allowed, Overrides]
                  default: Disallowed
                volumeClaimTemplatesPolicy:
                  description: Whether a claim may add volumes (Allowed), or also replace the template's (Overrides).
                  type: string
                  enum: [Disallowed, Allowed, Overrides]
                  default: Disallowed
