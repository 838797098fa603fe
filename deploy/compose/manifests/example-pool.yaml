# A small web server from the node's built-in image, so that the first lease needs no registry.
apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  name: example
  namespace: default
spec:
  warm: 3
  max: 10
  lease: {ttl: 10m}
  probe:
    httpGet: {port: http, path: /}
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: server
          image: warmpod.local/busybox:1
          command: [sh, -c, 'echo "hello from $HOSTNAME" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          ports:
            - {name: http, containerPort: 8080}
