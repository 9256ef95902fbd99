# Rendered from the chart by scripts/manifests.sh. Copy it, and set the image and the settings.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/instance: "sluice"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
data:
  config.yaml: |
    handler:
      http:
        url: http://billing:8080/orders
    kafka:
      brokers:
      - kafka:9092
      group: billing
    shutdown:
      grace: 30s
    topics:
    - orders
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/instance: "sluice"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/instance: "sluice"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sluice
        app.kubernetes.io/name: sluice
      annotations:
        checksum/config: e7aefc50003d0756eaa1672641b0413b0065c44548c2239e4c59b7dad17f8088
        kubectl.kubernetes.io/default-container: sluice
    spec:
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sluice
          image: "sluice:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [sluice]
          args: [run]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: SLUICE_CONFIG
              value: /etc/sluice/config/config.yaml
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: SLUICE_ADMIN_LISTEN
              value: "[$(POD_IP)]:9464"
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
          ports:
            - name: admin
              containerPort: 9464
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: config
              mountPath: /etc/sluice/config
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: sluice
        - name: tmp
          emptyDir: {}
