apiVersion: apps/v1
kind: Deployment
metadata:
  name: pool-a
spec:
  # KEDA sets the replicas.
  selector:
    matchLabels: {app: pool-a}
  template:
    metadata:
      labels: {app: pool-a}
    spec:
      containers:
        - name: worker
          image: vericlust-worker
          command: [vericlust, worker, /etc/vericlust/pool.toml, --slots, "2",
                    --cache, /var/cache/shards, --cache-size, 8GB, --health-file, /tmp/healthy]
          readinessProbe:
            exec:
              command: [sh, -c, "find /tmp/healthy -newermt '15 seconds ago' | grep -q ."]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: credential, mountPath: /etc/vericlust, readOnly: true}
            - {name: kernels, mountPath: /var/cache/vericlust}
            - {name: shards, mountPath: /var/cache/shards}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credential
          secret: {secretName: pool-a, defaultMode: 0440}
        - {name: kernels, emptyDir: {}}
        - {name: shards, emptyDir: {sizeLimit: 10Gi}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: pool-a
spec:
  scaleTargetRef: {name: pool-a}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  cooldownPeriod: 300
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(vericlust_slots_wanted{job="vericlust", pool="a"})
        threshold: "2"  # A worker's --slots.
        # A metric that is missing is an error, and not a reason to stop every worker.
        ignoreNullValues: "false"
