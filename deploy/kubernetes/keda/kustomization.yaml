apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaled-object.yaml]
patches:
  - target: {kind: Deployment, name: bayesd}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
