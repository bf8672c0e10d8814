apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      containers:
        - name: gateway
          image: vericlust
          # Set --proxy to the pods' network, and --hostname to the name in your Ingress.
          command: [vericlust, serve, /etc/vericlust/gateway.toml, --host, 0.0.0.0, --port, "8390",
                    --proxy, 10.0.0.0/8, --hostname, vericlust.example, --max-upload, 4GB]
          ports: [{name: http, containerPort: 8390}]
          # Not /healthz: while the owner is away, the gateway is what says so.
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: credential, mountPath: /etc/vericlust, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credential
          secret: {secretName: gateway, defaultMode: 0440}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app: gateway}
  ports: [{name: http, port: 8390}]
---
# It speaks plain HTTP, so only the proxy that adds TLS may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app: gateway}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress}
      ports: [{port: http}]
