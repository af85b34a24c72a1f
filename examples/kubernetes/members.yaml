# Three members of one group. A program that links Covey takes the place of `covey member`.
# It needs rbac.yaml, and the secret covey-members; see docs/kubernetes.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: covey-members
spec:
  replicas: 3
  selector:
    matchLabels: {app: covey-member}
  template:
    metadata:
      labels: {app: covey-member}
    spec:
      serviceAccountName: covey
      # At SIGTERM a member leaves its group, which takes a few seconds at most.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: member
          image: covey:0.2
          # sed passes every event on to the log, and copies the views for the readiness probe.
          args:
            - bash
            - -c
            - >-
              exec covey member --json --cluster chat --name "$POD_NAME" --stack "$STACK"
              -D security.keyFile=/run/covey/secrets/key
              > >(sed -u '/"event":"view"/w /run/covey/state/views')
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: STACK
              value: >-
                TCP(bind_addr=${POD_IP};bind_port=7800;port_range=0):
                KUBE_PING(labels=app=covey-member;port_range=0):
                FD_SOCK(start_port=7802)
          ports:
            - {name: group, containerPort: 7800}
            - {name: fd-sock, containerPort: 7802}
          readinessProbe:
            exec:
              command: [test, -s, /run/covey/state/views]
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: group}
            initialDelaySeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/covey/secrets, readOnly: true}
            - {name: state, mountPath: /run/covey/state}
      volumes:
        - name: secrets
          secret: {secretName: covey-members, defaultMode: 0440}
        - name: state
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: covey-members
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: covey-member}
