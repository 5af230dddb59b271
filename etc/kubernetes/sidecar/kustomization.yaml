apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml]
images:
  - name: tailrace
    newName: tailrace  # your registry's copy
configMapGenerator:
  - name: tailrace-sidecar
    files: [tailrace.yaml]
    options: {disableNameSuffixHash: true}  # the agent reloads it, so pods need not restart
