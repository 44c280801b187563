apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: bayesd}
    includeSelectors: true
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
configMapGenerator:
  - name: bayesd
    files: [config.yaml]
