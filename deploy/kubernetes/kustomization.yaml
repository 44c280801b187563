# Set the image, edit base/config.yaml, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
images:
  - {name: bayesd, newName: registry.example.com/bayesd, newTag: 0.2.0}
# components:
#   - api              # needs `api` in the config, and api-token in the secret
#   - service-monitor  # needs the Prometheus Operator
#   - keda             # needs KEDA
