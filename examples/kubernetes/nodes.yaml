# Three nodes on a PostgreSQL database, which holds all of their work.
# It needs rbac.yaml, and the secret covey-nodes; see docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: covey-nodes
data:
  node.properties: |
    node.name=${POD_NAME}
    node.host=${POD_IP}
    store.url=${file:/run/covey/secrets/store-url}

    property_string=TCP(bind_port=7800;port_range=0):\
      KUBE_PING(labels=app=covey-node;port_range=0):\
      FD_SOCK(start_port=7802)
    distribution_property_string=TCP(bind_port=7701;port_range=0):FD_SOCK(start_port=7702)

    admin.host=0.0.0.0
    admin.allowedHosts=covey,covey.${POD_NAMESPACE},covey.${POD_NAMESPACE}.svc
    admin.tokenFile=/run/covey/secrets/token
    admin.tls.certificateFile=/run/covey/secrets/tls.crt
    admin.tls.keyFile=/run/covey/secrets/tls.key

    MaxThreads=4
    jppf.node.throttling.memory.threshold.active=true

    process.checksum.steps=sha256
    process.checksum.recovery=resume
    step.sha256.command=sha256sum
---
# The API and dashboard of the nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: covey
spec:
  selector: {app: covey-node}
  ports:
    - {name: https, port: 7700, targetPort: https}
---
apiVersion: v1
kind: Service
metadata:
  name: covey-nodes
spec:
  clusterIP: None
  selector: {app: covey-node}
---
# A StatefulSet, so that a node keeps its name, and with it the work that is pinned to it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: covey-node
spec:
  serviceName: covey-nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: covey-node}
  template:
    metadata:
      labels: {app: covey-node}
    spec:
      serviceAccountName: covey
      # Kubernetes would otherwise set a COVEY_* variable for each port of the services above.
      enableServiceLinks: false
      # At SIGTERM a node finishes its running steps and hands the rest over. Allow for the longest.
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: node
          image: covey:0.2
          args: [covey, node, --config, /run/covey/config/node.properties]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: 7700}
            - {name: distribution, containerPort: 7701}
            - {name: dist-fd-sock, containerPort: 7702}
            - {name: load, containerPort: 7800}
            - {name: load-fd-sock, containerPort: 7802}
          # A node may wait for its store, its name and its group before it serves.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /run/covey/config, readOnly: true}
            - {name: secrets, mountPath: /run/covey/secrets, readOnly: true}
            - {name: work, mountPath: /var/lib/covey}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: covey-nodes}
        - name: secrets
          secret: {secretName: covey-nodes, defaultMode: 0440}
        - name: work
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: covey-nodes
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: covey-node}
