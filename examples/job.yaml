# Its three Pods are bound together, or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:latest
          command: [sh, -c, 'echo "hello from index $JOB_COMPLETION_INDEX"']
          resources:
            requests: {cpu: 100m, memory: 32Mi}
