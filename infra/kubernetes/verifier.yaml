apiVersion: apps/v1
kind: Deployment
metadata:
  name: verifier
spec:
  replicas: 2
  selector:
    matchLabels: {app: verifier}
  template:
    metadata:
      labels: {app: verifier}
    spec:
      containers:
        - name: verifier
          image: vericlust
          command: [vericlust, verifier, /etc/vericlust/verifier.toml, --slots, "2",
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
          secret: {secretName: verifier, defaultMode: 0440}
        - {name: kernels, emptyDir: {}}
        - {name: shards, emptyDir: {sizeLimit: 10Gi}}
        - {name: tmp, emptyDir: {}}
