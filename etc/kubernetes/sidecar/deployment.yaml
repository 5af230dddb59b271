apiVersion: apps/v1
kind: Deployment
metadata:
  name: example
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: example}
  template:
    metadata:
      labels: {app.kubernetes.io/name: example}
    spec:
      automountServiceAccountToken: false  # the sidecar asks the API nothing
      terminationGracePeriodSeconds: 60  # the application's time to stop, plus shutdown_timeout
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # It has no readiness probe: that would let the logs take the application out of service.
        - name: tailrace
          image: tailrace
          restartPolicy: Always  # starts before the application and is stopped after it
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: tailrace, containerPort: 2047}
          livenessProbe:
            httpGet: {path: /healthz, port: 2047}
            initialDelaySeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tailrace-config, mountPath: /etc/tailrace, readOnly: true}
            - {name: logs, mountPath: /var/log/app, readOnly: true}
            - {name: tailrace-state, mountPath: /var/lib/tailrace}
            - {name: tailrace-tmp, mountPath: /tmp}
      containers:
        - name: app  # stands for your application
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; while sleep 1; do date >>/var/log/app/app.log; done"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: logs, mountPath: /var/log/app}
      volumes:
        - name: tailrace-config
          configMap: {name: tailrace-sidecar}
        - {name: logs, emptyDir: {}}
        - {name: tailrace-state, emptyDir: {}}
        - {name: tailrace-tmp, emptyDir: {}}
