apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tailrace
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}  # two agents cannot share a node's state
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "2047"}
    spec:
      serviceAccountName: tailrace
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      securityContext:
        # Root owns the runtime's log files and the state directory. It keeps no capability.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tailrace
          image: tailrace
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 2047}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tailrace, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: state, mountPath: /var/lib/tailrace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: tailrace}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: state
          hostPath: {path: /var/lib/tailrace, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
