apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: owner
spec:
  replicas: 1  # A deployment has one owner.
  serviceName: owner
  selector:
    matchLabels: {app: owner}
  template:
    metadata:
      labels: {app: owner}
    spec:
      containers:
        - name: owner
          image: vericlust
          command: [vericlust, owner, /etc/vericlust/owner.toml, --state, /var/lib/vericlust/state,
                    --metrics-host, 0.0.0.0, --metrics-port, "9464", --health-file, /tmp/healthy]
          envFrom:
            - secretRef: {name: store, optional: true}  # The AWS_* variables of an object store.
          ports: [{name: metrics, containerPort: 9464}]
          # The file also ages while Redis is down, so it must not be a liveness probe.
          readinessProbe:
            exec:
              command: [sh, -c, "find /tmp/healthy -newermt '15 seconds ago' | grep -q ."]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: credential, mountPath: /etc/vericlust, readOnly: true}
            - {name: ledger, mountPath: /var/lib/vericlust}
            - {name: kernels, mountPath: /var/cache/vericlust}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credential
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: owner}
              # The record of the first start, which must outlast the ledger's volume.
              - configMap: {name: started, optional: true, items: [{key: owner, path: started/owner}]}
        - {name: kernels, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: ledger
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: owner
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # The metrics say why it is not ready.
  selector: {app: owner}
  ports: [{name: metrics, port: 9464}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: owner
spec:
  podSelector:
    matchLabels: {app: owner}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
