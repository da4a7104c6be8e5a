# Stores the topic "orders" on S3. Change the image, the brokers, the topic and the bucket. See docs/deploying.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: klease
spec:
  replicas: 2 # They share the topic's partitions.
  selector:
    matchLabels: {app: klease}
  template:
    metadata:
      labels: {app: klease}
    spec:
      # After SIGTERM klease publishes what is open. It gives up after 25 s, unless segments are still being published.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false # Or a service's name could become a KLEASE_ variable.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: klease
          image: example.com/your-team/klease:1
          args:
            - run
            - --brokers=kafka:9092
            - --topic=orders
            - --group=lake
            - --out=s3://your-bucket/lake
            - --memory=256MiB
            - --spill-dir=/spill
            - --listen=:9464
          env:
            - {name: GOMAXPROCS, value: "2"} # Each further core needs 24 MiB more.
          envFrom:
            - secretRef: {name: klease, optional: true} # for AWS_ and KLEASE_ variables
          ports:
            - {name: status, containerPort: 9464}
          startupProbe: # The pages are served once the brokers and the store have answered.
            httpGet: {path: /healthz, port: status}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            timeoutSeconds: 5
          readinessProbe: # It passes once the backlog is read, so a rollout waits for that.
            httpGet: {path: /readyz, port: status}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi} # --memory, and 256 MiB
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spill, mountPath: /spill}
      volumes:
        - name: spill
          emptyDir: {} # Nothing here outlives the process. Not "medium: Memory", which would count against the limit.
