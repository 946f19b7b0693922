# An agent with loopcurb as a native sidecar (Kubernetes 1.29 or later). The sidecar starts before the agent and is
# stopped after it. All replicas share one budget, through Redis. First create the Secret:
#
#   kubectl create secret generic loopcurb --from-literal=OPENAI_API_KEY=... \
#     --from-literal=LOOPCURB_ADMIN_TOKEN=... --from-literal=LOOPCURB_STORE_URL=redis://:PASSWORD@redis:6379
apiVersion: v1
kind: ConfigMap
metadata:
  name: loopcurb
data:
  loopcurb.yaml: |
    listen: 127.0.0.1:8640  # reachable only from this pod
    admin:
      listen: 0.0.0.0:8641
      token: "${LOOPCURB_ADMIN_TOKEN}"
    log: {format: json}
    drain_timeout: 90s
    store:
      url: "${LOOPCURB_STORE_URL}"
    upstreams:
      openai:
        api_key: "${OPENAI_API_KEY}"
    teams:
      support:
        run: {max_steps: 25, max_usd: 5}
        budgets:
          - {usd: 500, per: month}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: support-agent
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: support-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: support-agent
        loopcurb: sidecar
    spec:
      # The agent's shutdown time plus drain_timeout.
      terminationGracePeriodSeconds: 120
      securityContext:
        fsGroup: 65532
      initContainers:
        - name: loopcurb
          image: registry.example/loopcurb:0.1.0
          restartPolicy: Always
          args: [serve, --config, /etc/loopcurb/loopcurb.yaml, --data-dir, /var/lib/loopcurb/state]
          envFrom:
            - secretRef:
                name: loopcurb
          ports:
            - name: loopcurb-admin
              containerPort: 8641
          startupProbe:
            httpGet: {path: /readyz, port: loopcurb-admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: loopcurb-admin}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: loopcurb-admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            # Request bodies in flight may take up to 512 MiB.
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # Mounts the directory, since a subPath mount does not receive ConfigMap updates.
            - {name: loopcurb-config, mountPath: /etc/loopcurb, readOnly: true}
            - {name: loopcurb-data, mountPath: /var/lib/loopcurb}
            - {name: loopcurb-tmp, mountPath: /tmp}
      containers:
        - name: agent
          image: registry.example/support-agent:1.0.0
          env:
            - name: OPENAI_BASE_URL
              value: http://127.0.0.1:8640/t/support/openai/v1
            # Client libraries require a key. The sidecar replaces it.
            - name: OPENAI_API_KEY
              value: held-by-loopcurb
      volumes:
        - name: loopcurb-config
          configMap: {name: loopcurb}
        - name: loopcurb-data
          emptyDir: {}
        - name: loopcurb-tmp
          emptyDir: {}
