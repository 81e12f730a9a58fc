# box as the Box Runtime of a LangBot in the namespace langbot; see docs/kubernetes.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: langbot-box
  namespace: langbot
---
# Workspaces, skills and the audit log. LangBot reads and writes them too.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: langbot-box
  namespace: langbot
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: v1
kind: Service
metadata:
  name: langbot-box
  namespace: langbot
spec:
  selector:
    app.kubernetes.io/name: langbot-box
  ports:
    - name: runtime
      port: 5410
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: langbot-box
  namespace: langbot
spec:
  # A session lives in one server, so there must never be two.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: langbot-box
  template:
    metadata:
      labels:
        app.kubernetes.io/name: langbot-box
    spec:
      serviceAccountName: langbot-box
      enableServiceLinks: false
      # Each session fetches its last changes, and deletes its pod.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Else each start would change the mode of every file in every workspace.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: box
          # Built from packaging/container/Dockerfile. Give its name in your registry.
          image: box
          args: [box, langbot, serve, --host, 0.0.0.0]
          env:
            - name: LANGBOT_BOX_CONTROL_TOKEN
              valueFrom:
                secretKeyRef:
                  name: langbot-box
                  key: token
            - name: BOX__BACKEND
              value: kubernetes
            - name: BOX__KUBERNETES__NAMESPACE
              value: box-sandboxes
            - name: BOX__LOCAL__HOST_ROOT
              value: /data/box
            - name: BOX__LOCAL__ALLOWED_MOUNT_ROOTS
              value: /data/box
            - name: BOX_RUNTIME_DIR
              value: /tmp/box
            - name: HOME
              value: /tmp
          ports:
            - name: runtime
              containerPort: 5410
          livenessProbe:
            httpGet:
              path: /healthz
              port: runtime
            timeoutSeconds: 10
          readinessProbe:
            httpGet:
              path: /readyz
              port: runtime
            timeoutSeconds: 10
          # For the 64 sessions that box.limits.max_sessions allows by default.
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: langbot-box
        - name: tmp
          emptyDir: {}
