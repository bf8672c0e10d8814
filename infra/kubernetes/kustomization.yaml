# docs/deploying.md has the Secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: vericlust
resources:
  - namespace.yaml
  - redis.yaml
  - owner.yaml
  - verifier.yaml
  - gateway.yaml
  - pool-a.yaml
images:
  - {name: vericlust, newName: registry.example/vericlust, newTag: 0.2.0}
  - {name: vericlust-worker, newName: registry.example/vericlust-worker, newTag: 0.2.0}
patches:
  - path: confinement.yaml
    target: {group: apps}
