# Redis keeps nothing on disk: the owner restores it from the ledger.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  replicas: 1
  strategy: {type: Recreate}  # Two behind one Service would split the deployment.
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      containers:
        - name: redis
          image: vericlust
          command: [redis-server, redis.conf]
          workingDir: /etc/vericlust
          ports: [{name: redis, containerPort: 6390}]
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            # Above the 2,048 MB of `init --redis-memory`.
            requests: {cpu: 500m, memory: 3Gi}
            limits: {memory: 3Gi}
          volumeMounts: [{name: credential, mountPath: /etc/vericlust, readOnly: true}]
      volumes:
        - name: credential
          secret: {secretName: redis, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6390}]
---
# Clients and pools may be anywhere. Each needs TLS and a login.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app: redis}
  ingress:
    - ports: [{port: redis}]
