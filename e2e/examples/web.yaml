# The lab's test application behind a balancer:
#   bin/lab exec -- kubectl apply -f e2e/examples/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: lab-app:dev
          imagePullPolicy: Never
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 100m}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
          lifecycle:
            # Lets every kube-proxy drop the endpoint before the listener closes.
            preStop:
              sleep: {seconds: 2}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  loadBalancerClass: lameduck.dev/lb
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
